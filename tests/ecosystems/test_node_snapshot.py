"""Head starts from base's cached node_modules, and must end with none of base's code."""

import json

import pytest

from drift_bot.measure.install import install
from drift_bot.measure.workbench import workbench
from tests.ecosystems.trees import plan_of, shell
from tests.support.npm import npm_registry
from tests.support.optional import need_program
from tests.support.repos import Repo


def from_git(word, registry, repo):
    kit = Repo(repo.path.parent / "kit")
    commit = kit.commit({"package.json": '{"name": "kit", "version": "1.0.0"}', "index.js": word})
    return f"git+{kit.path.as_uri()}#{commit}"


def from_a_fork(word, registry, repo):
    registry.publish(f"kit-{word}", "1.0.0", word)
    return f"npm:kit-{word}@1.0.0"


def from_a_tarball(word, registry, repo):
    from_a_fork(word, registry, repo)
    repo.write({"kit.tgz": registry.answer(f"/kit-{word}/-/kit-{word}-1.0.0.tgz")})
    return "file:kit.tgz"


@pytest.mark.parametrize("publish", [from_git, from_a_fork, from_a_tarball])
def test_a_package_that_changes_and_keeps_its_version_is_replaced(tmp_path, publish):
    need_program("npm")
    repo = Repo(tmp_path / "repo")
    with npm_registry() as registry:
        repo.commit(registry.settings())
        for word in ("base", "head"):
            manifest = {"name": "app", "dependencies": {"kit": publish(word, registry, repo)}}
            repo.write({"package.json": json.dumps(manifest), "package-lock.json": None})
            shell(repo, "npm install --package-lock-only --no-audit")
            with workbench(repo.path, cache=True) as bench:
                tree = install(bench, plan_of(bench), reviewed=word == "base")
                assert word in (tree.context.root / "node_modules/kit/index.js").read_text()
                assert any(name.startswith("npm-") for name in bench.cache.names())
