import subprocess

from drift_bot.ecosystems.python import bytecode
from drift_bot.ecosystems.python.imports import Import, reachable
from drift_bot.measure.install import install
from drift_bot.measure.workbench import workbench
from tests.ecosystems.trees import plan_of
from tests.support.repos import Repo
from tests.support.wheels import offline, wheel

LIBRARY = {
    "lib/__init__.py": (
        "from . import eager as e, missing\n"
        "from .deep.leaf import (\n    A,  # the first, (only)\n    B,\n)\n"
        "try:\n    import optional\nexcept ImportError:\n    import fallback\n"
        "if TYPE_CHECKING:\n    from .asked import Asked\n    from .unasked import Unasked\n"
        "def __getattr__(name):\n    import local\n"
    ),
    "lib/eager.py": "if TYPE_CHECKING:\n    import typed\n",
    "lib/deep/__init__.py": "#",
    "lib/deep/leaf.py": "from ..sibling import x\r\nimport lib\r\n",
    **dict.fromkeys(("lib/sibling.py", "lib/asked.py", "optional.py"), "#"),
}
NOT_IMPORTED = dict.fromkeys(("lib/unasked.py", "fallback.py", "local.py", "typed.py"), "#")


def test_the_guess_follows_what_runs_on_import(tmp_path):
    files = LIBRARY | NOT_IMPORTED
    Repo(tmp_path).write(files)
    assert sorted(reachable([Import("lib", "Asked")], dict.fromkeys(files, tmp_path))) == sorted(
        LIBRARY
    )


def test_a_file_is_compiled_once_and_no_tree_can_change_what_another_runs(tmp_path, monkeypatch):
    compiled = []

    def counted(python, venv, files, compile_files=bytecode._compile):
        compiled.append(len(files))
        return compile_files(python, venv, files)

    def run(tree):
        command = [tree.python, "-v", "-c", "import kit; print(kit.m0.X, kit.m9.X)"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "# created" not in done.stderr  # Python found all the bytecode that it needed
        return done.stdout

    monkeypatch.setattr(bytecode, "_compile", counted)
    modules = {f"kit/m{number}.py": f"X = 'old {number}'" for number in range(10)}
    imports = "from . import " + ", ".join(f"m{number}" for number in range(10))
    changed = {f"kit/m{number}.py": f"X = 'new {number}'" for number in range(4)}
    wheel(tmp_path / "wheels", "kit", "1", imports, files=modules | {"unused.py": ""})
    wheel(tmp_path / "wheels", "kit", "2", imports, files=modules | changed)
    repo = Repo(tmp_path / "repo")
    repo.commit(
        {
            "app/__main__.py": "from . import tools",
            "app/tools.py": "import kit",
            "other.py": "import unused",
        }
    )
    with workbench(repo.path, cache=False) as bench:

        def built(version):
            repo.write({"requirements.txt": offline(tmp_path / "wheels") + f"kit=={version}"})
            installed = install(bench, plan_of(bench, command="python -m app"))
            installed.build()
            return installed.tree

        first = built("1")
        assert run(first) == "old 0 old 9\n"
        for file in first.root.glob("venv/**/kit/**/m9*"):
            file.write_bytes(file.read_bytes().replace(b"old", b"bad"))
        assert run(built("2")) == "new 0 old 9\n"
    assert compiled == [11, 5]


def test_what_head_compiled_reaches_its_mixes_and_never_a_base(tmp_path):
    wheel(tmp_path / "wheels", "kit", "1", "X = 'true'")
    repo = Repo(tmp_path / "repo")
    repo.commit({"requirements.txt": offline(tmp_path / "wheels") + "kit==1"})
    with workbench(repo.path, cache=False) as bench:

        def imported(reviewed):
            installed = install(bench, plan_of(bench), reviewed=reviewed)
            installed.build()
            command = [installed.tree.python, "-c", "import kit; print(kit.X)"]
            return installed, subprocess.check_output(command, text=True).strip()

        head, _ = imported(reviewed=False)
        [compiled] = head.tree.root.glob("venv/**/kit/__pycache__/*.pyc")
        compiled.write_bytes(compiled.read_bytes().replace(b"true", b"fake"))
        head.keep_bytecode()
        assert [imported(reviewed)[1] for reviewed in (False, True)] == ["fake", "true"]
