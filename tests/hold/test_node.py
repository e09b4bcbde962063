"""`hold` under each Node package manager, for real, on a registry on loopback."""

import json

import pytest

from tests.ecosystems.test_node import programs, registry, workspace  # noqa: F401

pytestmark = pytest.mark.registry  # the package managers themselves come from npm


def held(repo, *packages):
    """The hold must undo the drift and keep the harmless update."""
    ran = repo.run("hold", *packages, "--base", "HEAD~1", "--format", "json", env=repo.env)
    [target] = ran.json["report"]["targets"]
    assert ran.code == 0, (ran.json["diff"], target["failures"], target["packages"])
    moved = {change["name"]: change["head"] for change in target["packages"]}
    assert (target["verdict"], moved) == ("clean", {"bystander": "1.2.0"})
    return ran.json["diff"]


@pytest.mark.parametrize("manager", ["npm", "pnpm 10", "yarn 1", "yarn 4", "bun"])
def test_a_direct_and_a_transitive_package_in_a_workspace(workspace, manager):  # noqa: F811
    repo = workspace(manager)
    # Yarn would give `frame` newer copies of its own.
    root = json.loads((repo.path / "package.json").read_text())
    oldest = {"resolutions": {"kit": "1.0.0", "deep": "1.0.0"}} if "yarn" in manager else {}
    repo.write({"package.json": json.dumps(root | oldest)})
    repo.require(kit="1.0.0", bystander="1.0.0", deep="1.0.0")
    repo.write({"package.json": json.dumps(root)})
    repo.shell("rm -rf *lock* node_modules packages/*/node_modules")
    repo.require(kit="^1", bystander="^1")
    diff = held(repo, "kit", "deep")
    assert '"kit": ">=1.0.0 <1.1.0"' in diff
    assert diff.count("deep: '>=1.0.0 <1.1.0'") + diff.count('"deep": ">=1.0.0 <1.1.0"')


@pytest.mark.parametrize("manager", ["npm", "pnpm 12"])
def test_another_major_version_is_left_alone(workspace, manager):  # noqa: F811
    repo = workspace(manager, member=".")
    repo.require(kit="1.0.0", bystander="1.0.0", deep="1.0.0", modern="1.0.0")
    for lock in repo.path.glob("*lock*"):
        lock.unlink()
    repo.require(kit="1.2.0", bystander="^1", modern="1.0.0")
    held(repo, "kit", "deep")
    assert json.loads((repo.path / "package.json").read_text())["dependencies"]["kit"] == "1.0.0"


def test_a_range_in_a_catalog(workspace):  # noqa: F811
    repo = workspace("pnpm 12")
    settings = "packages:\n  - packages/*\ncatalog:\n  kit: ^{}  # why\n".format
    repo.write({"pnpm-workspace.yaml": settings("1.0.0").replace("^", "")})
    repo.require(kit="catalog:", bystander="1.0.0")
    repo.write({"pnpm-workspace.yaml": settings("1.2.0")})
    repo.require(kit="catalog:", bystander="1.2.0")
    assert '+  kit: ">=1.0.0 <1.1.0"  # why' in held(repo, "kit")
