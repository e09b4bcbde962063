import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import agree, sample_fully, sample_more_seeds, sample_once
from drift_bot.render.stability import masked, masked_pair
from tests.render.trees import TOOL, make_tree, render_all, target
from tests.support.optional import need_program

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize("parallel", [True, False], ids=["parallel", "in-turn"])


def side(root, description="'fixed'", setup="", parallel=False, **keys):
    source = f"""
import datetime, fcntl, os, socket, time, uuid
with open("runs", "a") as runs: runs.write(os.environ["PYTHONHASHSEED"] + " ")
{setup}
it = [{{"name": "a", "description": {description}, "input_schema": {{}}}}]
"""
    tree = make_tree(root, {"app.py": source}, env=keys.get("env"))
    return sample_fully(tree, target("import", "app:it", **keys), parallel=parallel).blocks[""]


def far_from_midnight():
    """A time zone where it is about noon. A clock that shows 00:00 passes for a date."""
    return {"TZ": f"ZZZ{time.gmtime().tm_hour - 12}"}


def runs(root):
    return sorted((root / "checkout/runs").read_text().split())


def causes(rendering):
    return [(one.cause, one.every_run) for one in rendering.instabilities]


@both_ways
def test_a_stable_side_takes_two_renders(tmp_path, parallel):
    rendering = side(tmp_path, parallel=parallel)
    assert (rendering.stable, rendering.instabilities) == (True, ())
    assert runs(tmp_path) == ["0", "212"]


def test_set_order(tmp_path):
    rendering = side(tmp_path, "', '.join({'low', 'medium', 'high'})")
    assert (causes(rendering), len(rendering.samples)) == ([("set-order", False)], 8)
    assert masked(rendering).data == rendering.block.data


def test_more_seeds_find_a_set_that_two_put_in_one_order(tmp_path):
    seeming = side(tmp_path, "str(os.environ['PYTHONHASHSEED'] in ('0', '212', '1'))")
    assert seeming.stable
    begun = Renderings(blocks={"": seeming})
    assert not sample_more_seeds(make_tree(tmp_path), target("import", "app:it"), begun).stable


def test_a_target_that_fixes_its_seed_is_stable(tmp_path):
    assert side(tmp_path, "str(set('abcdefgh'))", env={"PYTHONHASHSEED": "7"}).stable


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("str(uuid.uuid4())", "random-id"),
        ("str(datetime.datetime.now())", "timestamp"),
        ("time.strftime('%F %H:%M')", "timestamp"),
    ],
)
def test_values_that_change_on_every_run(tmp_path, value, cause):
    base = side(tmp_path / "base", value, parallel=True, env=far_from_midnight())
    head = side(tmp_path / "head", value, parallel=True, env=far_from_midnight())
    assert causes(base) == [(cause, True)]
    old, new = masked_pair(base, head)
    assert old.data == new.data


def test_the_date_and_the_working_folder(tmp_path):
    rendering = side(
        tmp_path, "f'{datetime.date.today()} in {os.getcwd()}'", env=far_from_midnight()
    )
    assert causes(rendering) == [("date", False), ("working-folder", False)]


def test_a_lock_file_is_retried_in_turn(tmp_path):
    lock = "f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB); time.sleep(0.5)"
    assert side(tmp_path, setup=lock, parallel=True).stable


def test_two_sides_that_want_one_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    listen = f"held = socket.create_server(('127.0.0.1', {port})); time.sleep(0.3)"
    with ThreadPoolExecutor() as pool:
        sides = pool.map(lambda name: side(tmp_path / name, setup=listen, parallel=True), "ab")
        assert [rendering.stable for rendering in sides] == [True, True]


@both_ways
def test_a_crash_under_one_seed_is_broken(tmp_path, parallel):
    with pytest.raises(Broken, match="PYTHONHASHSEED=212"):
        side(tmp_path, setup="assert os.environ['PYTHONHASHSEED'] == '0'", parallel=parallel)


def test_a_plain_crash_is_not_retried(tmp_path):
    with pytest.raises(Broken):
        side(tmp_path, setup="1 / 0")
    assert runs(tmp_path) == ["0"]


def test_a_time_out_is_never_instability(tmp_path):
    with pytest.raises(Undetermined, match="timed out"):
        side(tmp_path, setup="time.sleep(int(os.environ['PYTHONHASHSEED']))", timeout=1)


SERVER = """
import http.server, json, sys, threading, time, urllib.request
class Tools(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([{"name": sys.argv[2], "input_schema": {}}]).encode())
try:
    server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Tools)
    threading.Thread(target=server.serve_forever, daemon=True).start()
except OSError:
    pass  # some server is up already
time.sleep(0.2)
print(urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}").read().decode())
time.sleep(0.2)
"""


@pytest.mark.parametrize("command", ["python app.py {}", "python -E app.py {} & wait"])
def test_one_sides_server_never_answers_for_the_other(tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        wanted = target("command", command.format(free.getsockname()[1]))

    def tool_name(name):
        tree = make_tree(tmp_path / name, {"app.py": SERVER.replace("sys.argv[2]", repr(name))})
        return sample_once(tree, wanted).blocks[""].block.tools[0].name

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(tool_name, ["base", "head"])) == ["base", "head"]


def test_a_side_that_is_begun_is_not_rendered_again_under_the_first_seed(tmp_path):
    side(tmp_path)
    (tmp_path / "checkout/runs").unlink()
    tree, wanted = make_tree(tmp_path), target("import", "app:it")
    once = sample_once(tree, wanted)
    fully = sample_fully(tree, wanted, parallel=False, begun=once)
    assert (once.blocks[""].sampled_once, fully.renders, runs(tmp_path)) == (True, 2, ["0", "212"])
    assert agree(once, fully)


@pytest.mark.parametrize(
    ("setup", "outside"),
    [
        (
            "own = socket.create_server(LOCAL); socket.create_connection(own.getsockname())",
            False,
        ),
        ("open({file!r}).read()", True),
        ("os.system('true')", True),
    ],
)
def test_reaching_outside_the_tree_is_noted(tmp_path, setup, outside):
    (file := tmp_path / "elsewhere").touch()
    setup = setup.format(file=str(file))
    source = f"import os, socket\nLOCAL = ('127.0.0.1', 0)\n{setup}\nit = [{TOOL}]"
    tree = make_tree(tmp_path / "tree", {"app.py": source})
    assert sample_once(tree, target("import", "app:it")).reached_outside == outside


@pytest.mark.parametrize(("port", "isolated"), [("0", True), ("free", False)])
def test_a_node_server_is_the_programs_own_if_the_system_chose_its_port(tmp_path, port, isolated):
    need_program("node")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = port.replace("free", str(free.getsockname()[1]))
    script = f"""
const net = require("node:net");
const server = net.createServer().listen({port}, "127.0.0.1", () => {{
  net.connect(server.address().port, "127.0.0.1", () => {{
    console.log(JSON.stringify([{TOOL}]));
    process.exit();
  }});
}});
"""
    found = render_all(tmp_path, "command", "node app.cjs", {"app.cjs": script})
    assert (found.isolated, found.reached_outside) == (isolated, not isolated)


def test_a_random_cache_key_takes_one_more_render_and_not_six(tmp_path):
    body = f"dict(model='gpt-5', messages=[], tools=[{TOOL}], prompt_cache_key=uuid.uuid4().hex)"
    tree = make_tree(tmp_path, {"app.py": f"import uuid\nit = {body}"})
    found = sample_fully(tree, target("import", "app:it"), parallel=False)
    assert (causes(found.blocks[""]), found.renders) == ([("random-id", True)], 3)
