import pytest

from drift_bot.core.errors import Broken, InputError
from tests.render.trees import TOOL, render
from tests.support.optional import need_python


def load(root, source, reference="tools:it", others=None, **keys):
    files = {"tools.py": f"TOOL = {TOOL}\n{source}\n", **(others or {})}
    return render(root, "import", reference, files, **keys)


@pytest.mark.parametrize(
    "source",
    [
        "it = [TOOL]",
        "it = TOOL",
        "it = {'ping': TOOL}",
        "it = {'ping': TOOL}.values()",
        "it = {'model': 'm', 'tools': (TOOL,)}",
        "import types; it = [types.MappingProxyType(TOOL)]",
        "def it(unused=1): return (TOOL,)",
        "def it(): yield TOOL",
        "async def it(): import asyncio; await asyncio.sleep(0); return [TOOL]",
        "async def it(): yield TOOL",
    ],
)
def test_plain_data_and_callables(tmp_path, source):
    assert load(tmp_path, source).block().items == [TOOL]


def test_noise_input_arguments_and_threads_do_not_matter(tmp_path):
    source = """
import argparse, atexit, os, sys, threading, time
print("[]", end=""); os.write(1, b"drift-bot:serving\\n\\xff"); os.system("echo child; cat")
assert sys.stdin.read() == ""
argparse.ArgumentParser().parse_args()
threading.Thread(target=time.sleep, args=(600,)).start()
atexit.register(time.sleep, 600)
os.chdir("/"); sys.stdout.close()
it = [TOOL]
"""
    assert load(tmp_path, source).block().items == [TOOL]


def test_a_src_layout_and_a_dotted_name(tmp_path):
    files = {"src/app/__init__.py": "", "src/app/a.py": f"class Registry: tools = [{TOOL}]"}
    assert load(tmp_path, "", "app.a:Registry.tools", files).block().items == [TOOL]


@pytest.mark.parametrize("name", ["json", "token", "inspect", "native", "importer", "redirect"])
def test_the_probe_and_the_users_modules_do_not_shadow_each_other(tmp_path, name):
    sample = load(tmp_path, "", f"{name}:it", {f"{name}.py": f"it = [{TOOL}]"})
    assert sample.block().items == [TOOL]


def test_a_module_that_is_named_like_one_of_asyncios(tmp_path):
    others = {"selectors.py": "raise SystemExit('the probe imported this')"}
    assert load(tmp_path, "async def it(): return [TOOL]", others=others).block().items == [TOOL]


def test_a_function_that_returns_nothing_is_broken(tmp_path):
    with pytest.raises(Broken, match="did not give a tool list"):
        load(tmp_path, "def it(): pass")


def test_python_3_9(tmp_path):
    sample = load(tmp_path, "async def it(): return [TOOL]", python=need_python("3.9"))
    assert sample.block().items == [TOOL]
    assert "tools" in sample.loaded


@pytest.mark.parametrize(
    ("source", "last_line"),
    [
        ("import gone", "ModuleNotFoundError: No module named 'gone'"),
        ("", "AttributeError: module 'tools' has no attribute 'it'"),
        ("def it(): raise TypeError('inside')", "TypeError: inside"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("input()", "EOFError: EOF when reading a line"),
        ("it = [{**TOOL, 'x': {1}}]", "TypeError: the tools hold a set, which is not JSON"),
        ("import os; os._exit(0)", "`tools:it` exited with code 0 before it gave any tools"),
        ("it = []", "`tools:it` lists no tools"),
        ("it = ['ping']", "item 0 of the tool list is not a JSON object"),
    ],
)
def test_the_last_line_of_a_failure_is_its_cause(tmp_path, source, last_line):
    with pytest.raises(Broken) as caught:
        load(tmp_path, source)
    said = f"{caught.value.message}\n{caught.value.output}".strip()
    assert said.endswith(last_line)
    assert str(tmp_path) not in said


@pytest.mark.parametrize(
    "source", ["it = object()", "it = [len]", "def it(query): ...", "it = {'a': lambda: 1}"]
)
def test_any_other_object_points_to_capture(tmp_path, source):
    with pytest.raises(InputError, match='capture = "COMMAND"'):
        load(tmp_path, source)


def test_an_mcp_servers_own_tools_point_to_the_server(tmp_path):
    with pytest.raises(InputError, match=r"\(mcp\.types\.Tool\).*Name the server object itself"):
        load(tmp_path, "it = [type('Tool', (), {'__module__': 'mcp.types'})()]")
