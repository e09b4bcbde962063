import subprocess

import pytest

from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken
from drift_bot.editors.edit import Edit
from drift_bot.editors.relock import relocked
from drift_bot.measure.install import install, sharing_key
from drift_bot.measure.workbench import Plan, workbench
from tests.ecosystems.trees import installed, inventory, plan_of, project, script, shell
from tests.support.kit import BREAKING, TOOLS, package_index, publish_kit
from tests.support.repos import Repo
from tests.support.revisions import revision
from tests.support.wheels import local_package, offline, wheel


def test_a_scripts_own_pin_is_a_dependency(tmp_path):
    wheels, repo = publish_kit(tmp_path / "wheels"), Repo(tmp_path / "repo")
    body = TOOLS + "import json; print(json.dumps(TOOLS))"
    repo.write({"drift-bot.toml": '[targets.t]\ncommand = "uv run tool.py"'})
    repo.commit({"tool.py": script(wheels, "kit==1.0", "bystander==1.0") + body})
    repo.commit({"tool.py": script(wheels, f"kit=={BREAKING}", "bystander==2.0") + body})
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", ["kit"]), target["failures"]


def test_an_upgrade_of_a_locked_script_that_starts_by_its_first_line(tmp_path):
    wheels, repo = publish_kit(tmp_path / "wheels"), Repo(tmp_path / "repo")
    first_line = "#!/usr/bin/env -S uv run --script\n"
    body = "import kit; print(kit.__version__)"
    repo.commit({"tool.py": first_line + script(wheels, "kit==1.0") + body})
    shell(repo, "chmod +x tool.py && uv lock --script tool.py")
    with workbench(repo.path, cache=False) as bench:
        upgraded = relocked(bench, plan_of(bench, command="./tool.py"), [Edit("kit", BREAKING)])
        tree = install(bench, upgraded).tree
        assert subprocess.check_output("./tool.py", cwd=tree.project, env=tree.env) == b"2.0\n"


def test_pips_indexes_are_merged_unless_the_project_chose_otherwise(tmp_path):
    wheel(tmp_path / "main", "kit", "2")
    wheel(tmp_path / "extra", "kit", "1")
    repo = Repo(tmp_path / "repo")
    with package_index(tmp_path / "main") as main, package_index(tmp_path / "extra") as extra:
        repo.commit({"requirements.txt": f"-i {main}\n--extra-index-url {extra}\nkit==2"})
        assert inventory(repo).label("kit") == "2"
        repo.write({"uv.toml": 'index-strategy = "first-index"'})
        with pytest.raises(Broken):
            inventory(repo)


def test_a_vendored_package_is_listed_and_the_project_is_not(tmp_path):
    repo = Repo(tmp_path)
    repo.write(local_package("app", project("own")) | local_package("vendor/kit", project("kit")))
    repo.write(local_package("lib", project("tagged", more="[tool.setuptools_scm]")))
    repo.commit({"app/requirements.txt": ".\n../vendor/kit\n../lib"})
    found = inventory(repo, path="app")
    assert (found.packages.keys(), found.label("kit"), found.locked) == (
        {"python", "kit"},
        "1",
        True,
    )


def test_a_graft_leaves_nothing_of_the_release_that_it_replaces(tmp_path):
    wheels, repo = tmp_path / "wheels", Repo(tmp_path / "repo")
    wheel(wheels, "kit", "1", files={"kit/old/deep/a.py": "", "space/kit/a.py": ""})
    wheel(wheels, "kit", "2", files={"kit/new/a.py": "", "gone/deep/a.py": "", "top.py": ""})
    repo.commit({"requirements.txt": offline(wheels) + "kit==1"})

    def listing(tree):
        [packages] = tree.context.folder.glob("venv/lib/*/site-packages")
        return {path.relative_to(packages) for path in packages.rglob("*")}

    with installed(repo) as donor:
        repo.commit({"requirements.txt": offline(wheels) + "kit==2"})
        with installed(repo) as mix:
            subprocess.run(
                [mix.tree.python, "-S", "-m", "compileall", "-q", mix.context.folder / "venv/lib"],
                check=True,
            )
            mix.graft(donor, ["kit"])
            assert listing(mix) == listing(donor)


def test_what_a_build_installs_is_listed(tmp_path):
    wheels, repo = publish_kit(tmp_path / "wheels"), Repo(tmp_path / "repo")
    repo.commit(
        {
            "requirements.txt": "",
            "package.json": '{"devDependencies": {"zod": "*"}}',
            "fetched/zod/package.json": '{"version": "4.0.0"}',
        }
    )
    build = f"uv pip install --no-index -f '{wheels}' kit==1.0 && mv fetched node_modules"
    found = inventory(repo, build=build, lock="requirements.txt")
    assert (found.label("kit"), found.label("zod")) == ("1.0", "4.0.0")


def test_a_custom_install_is_not_locked(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"pins.txt": offline(publish_kit(tmp_path / "wheels")) + "kit==1.0"})
    with installed(repo, install="uv pip install -r pins.txt") as tree:
        found = tree.inventory()
        assert (found.label("kit"), found.locked, found.complete) == ("1.0", False, True)
    assert not inventory(repo, install="uv pip install --target lib -r pins.txt").complete


def test_one_install_serves_targets_in_two_folders(tmp_path):
    repo = Repo(tmp_path)
    repo.commit({"requirements.txt": "", "a/t.py": "", "b/t.py": ""})
    with installed(repo, path="a", env={"A": "1"}) as first:
        tree = first.for_target(Target(command="run", path="b", env={"B": "2"})).tree
        said = subprocess.check_output(
            "echo ${PWD##*/} $A $B", shell=True, cwd=tree.project, env=tree.env
        )
        assert (said, tree.python) == (b"b 2\n", first.tree.python)


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ({"path": "a"}, {"path": "b", "env": {"X": "1"}, "command": "other"}, True),
        ({"build": "make"}, {"build": "make"}, True),
        ({"build": "make"}, {"build": "make", "env": {"X": "1"}}, False),
        ({"build": "make", "path": "a"}, {"build": "make", "path": "b"}, False),
        ({}, {"extras": ("x",)}, False),
        ({"path": "a"}, {"path": "own"}, False),
    ],
)
def test_which_targets_share_an_install(one, other, shared):
    commit = revision({"requirements.txt": "", "a/t.py": "", "b/t.py": "", "own/uv.lock": ""})
    first, second = (Plan.of(commit, Target(**{"command": "run", **keys})) for keys in (one, other))
    assert (sharing_key(first) == sharing_key(second)) is shared
