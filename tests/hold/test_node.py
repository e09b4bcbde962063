"""`hold` under each Node package manager, for real, on a registry on loopback."""

import json

import pytest

from drift_bot.editors.edit import Edit
from tests.ecosystems.test_node import programs, registry, workspace  # noqa: F401
from tests.ecosystems.trees import run

pytestmark = pytest.mark.registry  # the package managers themselves come from npm


def held(repo, *packages):
    """The hold must undo the drift and keep the harmless update."""
    ran = run(repo, "hold", *packages, "--base", "HEAD~1", "--format", "json", env=repo.env)
    [target] = ran.json["report"]["targets"]
    assert ran.code == 0, (ran.json["diff"], target["failures"], target["packages"])
    moved = {change["name"]: change["head"] for change in target["packages"]}
    assert (target["verdict"], moved) == ("clean", {"bystander": "1.2.0"})
    return ran.json["diff"]


def test_a_private_copy_is_held_when_the_projects_own_is_not_enough(workspace):  # noqa: F811
    repo = workspace("yarn 1")
    # Yarn gives `frame` the newest copies unless it is told otherwise, and so again when relocking.
    root = json.loads((repo.path / "package.json").read_text())
    repo.write({"package.json": json.dumps(root | {"resolutions": {"kit": "1.0.0"}})})
    repo.require(kit="1.0.0", bystander="1.0.0")
    repo.write({"package.json": json.dumps(root)})
    repo.shell("rm -rf *lock* node_modules packages/*/node_modules")
    repo.require(kit="^1", bystander="^1")
    assert '"resolutions": {"kit": ">=1.0.0 <1.1.0"}' in held(repo, "kit")


def test_a_direct_and_a_transitive_package_in_a_workspace(workspace):  # noqa: F811
    repo = workspace("bun")
    repo.update_everything()
    diff = held(repo, "kit", "deep")
    assert '"kit": ">=1.0.0 <1.1.0"' in diff
    assert '"deep": ">=1.0.0 <1.1.0"' in diff


@pytest.mark.parametrize("manager", ["pnpm 10", "yarn 4"])
def test_what_is_held_installs_and_builds_without_its_token(workspace, manager):  # noqa: F811
    repo = workspace(manager)
    repo.require(kit="^1", bystander="^1")
    every_copy = manager == "yarn 4"  # which would give `frame` newer copies of its own
    edits = [Edit(name, "1.0.0", "<1.1.0", every_copy=every_copy) for name in ("kit", "deep")]
    written = repo.relock(edits)
    assert '"kit": ">=1.0.0 <1.1.0"' in written
    assert "deep: '>=1.0.0 <1.1.0'" in written or '"deep": ">=1.0.0 <1.1.0"' in written
    assert repo.built() == {"frame": "1.0.0", "kit": "1.0.0", "deep": "1.0.0", "bystander": "1.2.0"}


def test_npm_overrides_a_package_for_one_user_alone(workspace):  # noqa: F811
    repo = workspace("npm")
    repo.require(kit="^1", bystander="^1", modern="1.0.0")
    kit = Edit("kit", "1.0.0", "<1.1.0", every_copy=True)
    repo.relock([kit, Edit("deep", "1.0.0", "<1.1.0", users=("frame",))])
    with repo.installed() as installed:
        found = installed.inventory()
    assert [found.label(name) for name in ("kit", "deep", "bystander")] == [
        "1.0.0",
        "1.0.0, 2.0.0",
        "1.2.0",
    ]
    assert found.unmet == ()


def test_a_catalog_is_edited_and_another_major_version_is_left_alone(workspace):  # noqa: F811
    repo = workspace("pnpm 12")
    settings = "packages:\n  - packages/*\ncatalog:\n  kit: {}  # why\n".format
    repo.write({"pnpm-workspace.yaml": settings("1.0.0")})
    repo.require(kit="catalog:", bystander="1.0.0", deep="1.0.0", modern="1.0.0")
    repo.write({"pnpm-workspace.yaml": settings("^1.2.0"), "pnpm-lock.yaml": None})
    repo.require(kit="catalog:", bystander="1.2.0", modern="1.0.0")
    assert '+  kit: ">=1.0.0 <1.1.0"  # why' in held(repo, "kit", "deep")


def test_an_exact_pin_stays_exact(workspace):  # noqa: F811
    repo = workspace("bun", member=".")
    repo.require(kit="1.2.0")
    repo.relock([Edit("kit", "1.0.0", "<1.1.0")])
    assert json.loads((repo.path / "package.json").read_text())["dependencies"]["kit"] == "1.0.0"
