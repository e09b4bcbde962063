"""The shapes that Python projects come in."""

import subprocess

import pytest
from uv import find_uv_bin

from tests.support.kit import BREAKING, CONFIG, COSMETIC, TOOLS, KitRepo, package_index, publish_kit
from tests.support.repos import Repo
from tests.support.wheels import offline, wheel

BUILD = '[build-system]\nrequires = ["hatchling", "hatch-vcs"]\nbuild-backend = "hatchling.build"\n'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_requirements_as_windows_saves_them_with_includes_and_constraints(tmp_path, encoding):
    repo = KitRepo(tmp_path, name="my répo")

    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    def pin(version):
        return {"common/pins.txt": saved(f"KIT == {version}  # why\n")}

    config = f'\ufeff{CONFIG}path = "the äpp"\n'.replace("\n", "\r\n")
    main = saved(offline(repo.wheels) + "-r ../common/base.txt\n")
    files = {"the äpp/tools.py": TOOLS, "the äpp/requirements.txt": main, "drift-bot.toml": config}
    repo.commit(files | {"common/base.txt": saved("-c pins.txt\nKit\n")} | pin("1.0"))
    repo.commit(pin(BREAKING))
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", ["kit"])
    assert target["head"]["locked"]


@pytest.mark.registry
def test_a_src_layout_with_a_console_script_and_a_version_from_a_git_tag(tmp_path):
    manifest = (
        '[project]\nname = "agent"\ndynamic = ["version"]\ndependencies = ["kit"]\n'
        '[project.scripts]\nlist-tools = "agent:main"\n[tool.hatch.version]\nsource = "vcs"\n'
    )
    source = (
        "import importlib.metadata, json, kit\n"
        "def main():\n"
        "    assert importlib.metadata.version('agent').startswith('7.')\n"
        "    print(json.dumps([kit.tool('search', 'Find.')]))\n"
    )
    files = {"pyproject.toml": manifest + BUILD, "src/agent/__init__.py": source}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": '[targets.a]\ncommand = "list-tools"'})
    repo.commit({"requirements.txt": f"-f {repo.wheels}\n{repo.wheels}/kit-1.0-py3-none-any.whl\n"})
    repo.git("tag", "-a", "-m", "release", "v7.0")
    repo.commit({"requirements.txt": f"-e .\n{repo.wheels}/kit-{COSMETIC}-py3-none-any.whl\n"})
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("cosmetic", ["kit"]), target["failures"]
    assert [package["name"] for package in target["packages"]] == ["kit"]


def test_a_uv_workspace_with_extras_and_groups(tmp_path):
    repo = Repo(tmp_path / "repo")
    wheels = publish_kit(tmp_path / "wheels")
    root = f'[tool.uv]\nno-index = true\nfind-links = ["{wheels}"]\n'
    root += '[tool.uv.workspace]\nmembers = ["p/*"]'

    def lock(version):
        member = (
            '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\n'
            f'[project.optional-dependencies]\nai = ["kit=={version}"]\n'
            '[dependency-groups]\nserve = ["bystander"]\n'
        )
        repo.write({"pyproject.toml": root, "p/a/pyproject.toml": member})
        subprocess.run([find_uv_bin(), "lock"], cwd=repo.path, check=True)
        repo.commit()

    config = CONFIG + 'path = "p/a"\nextras = ["ai"]\ngroups = ["serve"]\n'
    repo.write({"drift-bot.toml": config, "p/a/tools.py": "import bystander\n" + TOOLS})
    lock("1.0")
    lock(BREAKING)
    target = repo.check().target
    assert (target["verdict"], target["head"]["lock"]) == ("breaking", "uv.lock"), target[
        "failures"
    ]
    assert target["blame"]["hold"] == "drift-bot hold kit"


def test_unlocked_sides_are_resolved_alike_and_said_to_be_unlocked(tmp_path):
    repo = KitRepo(tmp_path)
    for bound in ("<1.2", "<3"):
        repo.commit({"requirements.txt": offline(repo.wheels) + f"kit{bound}\n"})
    for _ in range(2):
        target = repo.check().target
        assert target["packages"] == [{"name": "kit", "base": "1.1", "head": BREAKING}]
        assert (target["base"]["locked"], target["base"]["cached"]) == (False, False)


def test_a_submodule_is_a_dependency(tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"words.py": "TEXT = 'One.'"})
    repo = KitRepo(
        tmp_path, {"tools.py": "import kit, lib.words\nTOOLS = [kit.tool('t', lib.words.TEXT)]"}
    )
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    repo.commit()
    library.commit({"words.py": "TEXT = 'Two.'"})
    repo.git("-C", "lib", "pull")
    repo.commit()
    repo.git("submodule", "deinit", "lib")
    ran = repo.check()
    assert (ran.code, ran.target["verdict"], ran.target["cause"]) == (1, "cosmetic", "dependencies")


def test_credentials_reach_the_installer_and_nothing_else(tmp_path):
    secret = "s3cr3t-pa55word"
    spy = "import os\nassert not any('s3cr3t' in value for value in os.environ.values())\n"
    repo = KitRepo(tmp_path, {"requirements.txt": "kit==1.0", "tools.py": spy + TOOLS})
    repo.commit({"requirements.txt": f"kit=={COSMETIC}\nbystander==1.0"})
    with package_index(repo.wheels, password=secret) as url:
        env = {"PIP_INDEX_URL": url.replace("//", f"//user:{secret}@"), "GITHUB_TOKEN": secret}
        assert repo.check(env=env).target["culprits"] == ["kit"]
        echo = repo.check("--install", "echo $PIP_INDEX_URL [$GITHUB_TOKEN]; false", env=env)
        wrong = {"PIP_INDEX_URL": url.replace("//", "//user:wrong-one@"), "UV_NO_CACHE": "1"}
        refused = repo.check("--no-cache", env=wrong)
    assert "://***@127.0.0.1" in echo.stdout
    assert "[]" in echo.target["failures"][0]["output"]
    assert secret not in echo.stdout + echo.stderr
    assert (refused.code, "wrong-one" in refused.stdout) == (3, False)


def test_a_wheel_that_changes_under_one_version_is_a_changed_package(tmp_path):
    repo = KitRepo(tmp_path, {"tools.py": "import kit, own\nTOOLS = [kit.tool('t', own.TEXT)]"})
    for text in ("One.", "Two."):
        path = wheel(repo.path / "vendor", "own", "1.0", f"TEXT = {text!r}")
        repo.commit({"requirements.txt": f"{offline(repo.wheels)}kit==1.0\n./vendor/{path.name}\n"})
    assert repo.check().target["culprits"] == ["own"]
