import subprocess

from drift_bot.ecosystems.python.bytecode import Bytecode, Import, reachable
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

    def counted(self, files, compile_files=Bytecode._run_compiler):
        compiled.append(len(files))
        return compile_files(self, files)

    def run(tree):
        command = [tree.python, "-v", "-c", "import kit; print(kit.m0.X, kit.m9.X)"]
        done = subprocess.run(command, env={}, capture_output=True, text=True, check=True)
        assert "# created" not in done.stderr  # Python found all the bytecode that it needed
        return done.stdout

    monkeypatch.setattr(Bytecode, "_run_compiler", counted)
    modules = {f"kit/m{number}.py": f"X = 'old {number}'" for number in range(10)}
    imports = "from . import " + ", ".join(f"m{number}" for number in range(10))
    changed = {f"kit/m{number}.py": f"X = 'new {number}'" for number in range(4)}
    wheel(tmp_path / "wheels", "kit", "1", imports, files=modules | {"unused.py": ""})
    wheel(tmp_path / "wheels", "kit", "2", imports, files=modules | changed)
    repo = Repo(tmp_path / "repo")
    repo.commit({"app/__main__.py": "from . import tools", "app/tools.py": "import kit"})

    def checked(version):
        repo.write({"requirements.txt": offline(tmp_path / "wheels") + f"kit=={version}"})
        with workbench(repo.path) as bench:
            installed = install(bench, plan_of(bench, command="python -m app"))
            installed.build()
            said = run(installed.tree)
            for file in installed.tree.root.glob("venv/**/kit/**/m9*"):
                file.write_bytes(file.read_bytes().replace(b"old", b"bad"))
        return said

    assert [checked("1"), checked("2")] == ["old 0 old 9\n", "new 0 old 9\n"]
    # On many cores, the changed files are shared among several processes.
    assert (compiled[0], sum(compiled[1:])) == (11, 5)


def test_what_a_run_had_to_compile_is_ready_for_the_next_check(tmp_path):
    program = """
import importlib, importlib.util, os
ready = os.path.exists(importlib.util.find_spec("hidden").cached)
for number in range(5): importlib.import_module(f"hidden.m{number}")
TOOLS = [{"name": f"ready_{ready}"}]
"""
    wheel(
        tmp_path / "wheels", "hidden", "1", files={f"hidden/m{n}.py": f"N = {n}" for n in range(5)}
    )
    repo = Repo(tmp_path / "repo")
    repo.commit({"requirements.txt": offline(tmp_path / "wheels") + "hidden==1", "t.py": program})
    repo.run("render", "--import", "t:TOOLS")
    assert "ready_True" in repo.run("render", "--import", "t:TOOLS", "--format", "json").stdout


def test_a_file_that_the_build_patches_does_not_run_as_its_old_self(tmp_path):
    modules = {f"kit/m{number}.py": f"NAME = 'old{number}'" for number in range(5)}
    wheel(tmp_path / "wheels", "kit", "1", "from . import m0, m1, m2, m3, m4", files=modules)
    repo = Repo(tmp_path / "repo")
    tools = "import kit\nTOOLS = [{'name': kit.m0.NAME}]"
    repo.commit({"requirements.txt": offline(tmp_path / "wheels") + "kit==1", "t.py": tools})
    patch = "sed -i s/old/new/ $VIRTUAL_ENV/lib/*/site-packages/kit/m0.py"

    assert "old0" in repo.run("render", "--import", "t:TOOLS").stdout
    assert "new0" in repo.run("render", "--import", "t:TOOLS", "--build", patch).stdout
