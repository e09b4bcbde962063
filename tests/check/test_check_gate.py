"""What `check` measures, skips, and holds the dependencies to account for."""

import pytest

from tests.support.kit import (
    BREAKING,
    CONFIG,
    COSMETIC,
    HARMLESS,
    TOOLS,
    UNSTABLE,
    KitRepo,
)
from tests.support.optional import need_python

ADDED_TOOL = {"tools.py": TOOLS + 'TOOLS.append(kit.tool("other", "More."))\n'}


@pytest.fixture
def repo(tmp_path):
    return KitRepo(tmp_path)


def gate(ran):
    return ran.code, *(ran.target[key] for key in ("verdict", "cause", "label"))


@pytest.mark.parametrize(
    ("version", "files", "expected"),
    [
        ("9.9", {}, (1, "broken", "dependencies", "prefix:hold")),
        (COSMETIC, {"drift-bot.toml": ""}, (1, "interface", "both", "prefix:batch")),
        ("1.0", {"drift-bot.toml": None}, (0, "interface", "source", None)),
    ],
)
@pytest.mark.slow
def test_a_head_that_does_not_install_or_has_no_target(repo, version, files, expected):
    repo.bump(version, files)
    assert gate(repo.check()) == expected


def test_a_mixed_change_is_gated_on_the_dependencies_part_without_blame_too(repo):
    repo.bump(COSMETIC, ADDED_TOOL)
    ran = repo.check("--no-blame")
    assert gate(ran) == (1, "interface", "both", "prefix:batch")
    effect = ran.target["dependency_effect"]
    assert effect["verdict"] == "cosmetic"
    assert {finding["tool"] for finding in effect["findings"]} == {"search", "other"}


@pytest.mark.slow
def test_a_new_instability_has_findings_that_repeat(repo):
    repo.bump(UNSTABLE)
    first, second = repo.check().target, repo.check("--no-blame").target
    assert (first["verdict"], first["culprits"]) == ("unstable", ["kit"])
    assert first["findings"] == second["findings"]


def test_two_seeds_that_agree_by_chance_are_not_a_cure(tmp_path):
    source = """
import kit, os
lucky = kit.__version__ != "1.0" and os.environ["PYTHONHASHSEED"] in ("0", "212")
order = "ab" if lucky or os.environ["PYTHONHASHSEED"] == "0" else "ba"
TOOLS = [kit.tool(name, "Find things.") for name in order]
"""
    repo = KitRepo(tmp_path, {"tools.py": source})
    repo.bump(COSMETIC)
    target = repo.check("--no-blame").target
    assert (target["head"]["stable"], target["fix"], target["passes"]) == (False, None, False)


def test_curing_an_instability_travels_alone(repo):
    repo.bump(UNSTABLE)
    repo.bump("1.0")
    assert gate(repo.check("--no-blame")) == (0, "cosmetic", "dependencies", "prefix:ship-alone")


def test_a_monorepo_skips_what_did_not_change_and_names_what_it_did_not_measure(repo):
    config = "".join(f'[targets.{n}]\npath = "{n}"\nimport = "tools:TOOLS"\n' for n in "ab")
    files = {"drift-bot.toml": config, "a/tools.py": TOOLS, "b/tools.py": TOOLS}
    # b's lock cannot be installed, so only a skip can leave it clean.
    repo.commit(
        files
        | repo.pins("a/requirements.txt", kit="1.0")
        | repo.pins("b/requirements.txt", kit="9")
    )
    repo.commit(repo.pins("a/requirements.txt", kit=BREAKING) | {"a/Dockerfile": "FROM scratch"})
    report = repo.check().json
    rows = [(t["name"], t["verdict"], t["skipped"], t["not_measured"]) for t in report["targets"]]
    assert rows == [("a", "breaking", False, ["a/Dockerfile"]), ("b", "clean", True, [])]
    assert report["verdict"] == "breaking"
    assert repo.check("--target", "b").code == 0


def test_flags_need_no_config_and_reach_the_program(tmp_path):
    tools = "import kit, os\nTOOLS = [kit.tool('t', os.environ['WHAT'])]"
    repo = KitRepo(tmp_path, {"drift-bot.toml": "", "tools.py": tools})
    repo.bump(COSMETIC)
    flags = "--no-blame", "--import", "tools:TOOLS", "--env", "WHAT=a=b"
    assert repo.check(*flags).target["verdict"] == "cosmetic"
    ran = repo.check()
    assert (ran.code, "drift-bot init" in ran.stderr) == (2, True)


def test_a_changed_interpreter_is_a_dependency_change(tmp_path):
    need_python("3.12"), need_python("3.13")
    tools = "import kit, sys\nTOOLS = [kit.tool('t', str(sys.version_info[1]))]"
    repo = KitRepo(tmp_path, {"tools.py": tools, ".python-version": "3.12\n"})
    repo.bump(HARMLESS, {".python-version": "\ufeff3.13\r\n"})
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("cosmetic", ["python"])
    assert (target["blame"]["innocent"], target["blame"]["hold"]) == (1, "drift-bot hold python")


@pytest.mark.slow
def test_updating_the_pin_file_accepts_a_cosmetic_change(repo):
    repo.write(repo.pins(kit=COSMETIC))
    assert repo.run("pin").code == 0
    repo.commit()
    assert repo.check("--no-blame").target["waiver"] == "pinned"


def test_an_install_command_with_a_file_of_its_own(tmp_path):
    options = f"-q --no-index -f {tmp_path}/wheels"
    script = {"setup.sh": f'uv pip install {options} "kit==$(cat deps/KIT)"'}
    config = {"drift-bot.toml": CONFIG + 'install = "sh setup.sh"', "deps/KIT": "1.0"}
    repo = KitRepo(tmp_path, script | config)
    repo.commit({"deps/KIT": BREAKING})
    ran = repo.check()
    assert (ran.code, ran.target["verdict"]) == (1, "breaking")
    assert ran.target["packages"] == [{"name": "kit", "base": "1.0", "head": BREAKING}]


@pytest.mark.registry
def test_versions_that_setup_py_takes_from_a_source_file_are_not_waived_as_source(tmp_path):
    setup = (
        "import setuptools\nsetuptools.setup(name='agent', py_modules=[], "
        "install_requires=['kit==' + open('KIT').read()])"
    )
    repo = KitRepo(tmp_path, {"requirements.txt": None, "setup.py": setup, "KIT": "1.0"})
    repo.commit({"KIT": BREAKING})
    ran = repo.check(env={"UV_FIND_LINKS": str(repo.wheels)})
    assert (ran.code, ran.target["verdict"]) == (1, "breaking"), ran.target["failures"]


def test_a_version_in_code_does_not_hide_behind_a_harmless_dependency_file(tmp_path):
    build = f"uv pip install -q --no-index -f {tmp_path}/wheels kit==$(python pin.py)"
    repo = KitRepo(tmp_path, {"drift-bot.toml": f'{CONFIG}build = "{build}"', "pin.py": "print(1)"})
    repo.commit({"pin.py": "print(2)", "setup.cfg": ""})
    assert gate(repo.check("--no-blame"))[:3] == (1, "breaking", "both")
