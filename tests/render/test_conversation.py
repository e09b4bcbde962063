"""Hand-written programs, which validate nothing, crash, loop and linger."""

import json
import socket

import pytest

from drift_bot.render.sources import capture
from tests.render.trees import program, render_all
from tests.support.optional import need_program, need_python

SECOND_AGENT = "loop(lambda call: 'unknown', system='Write the reply.', tools=['send'])"


def converse(root, script, command="python app.py", **keys):
    files = {**program("by_hand.py"), "ran": "", "app.py": f"from by_hand import *\n{script}"}
    return render_all(root, "capture", command, files, **keys).samples


def ran(root):
    """What tools have logged. The file is there from the start, as a render removes new ones."""
    return (root / "checkout/ran").read_text()


def lengths(samples):
    return {label: len(sample.block().requests) for label, sample in samples.items()}


def test_a_loop_that_looks_its_tools_up_gets_a_second_turn(tmp_path):
    samples = converse(tmp_path, f"loop(lambda call: 'unknown')\n{SECOND_AGENT}")
    assert lengths(samples) == {"": 2, "write-the-reply": 2}
    assert [sample.gaps for sample in samples.values()] == [(), ()]


@pytest.mark.parametrize(
    "action",
    [
        "open('ran', 'a').write('x')",
        "os.system('echo >ran')",
        "os.remove('ran')",
        "{}[call['name']]",
    ],
)
def test_a_loop_that_ignores_the_name_or_dies_of_it_is_run_again_without_a_call(tmp_path, action):
    samples = converse(tmp_path, f"loop(lambda call: {action})\n{SECOND_AGENT}")
    assert ran(tmp_path) == ""
    assert lengths(samples) == {"": 1, "write-the-reply": 1}
    assert "No tool call was played" in samples[""].gaps[0]
    assert samples[""].gave_up


def test_a_tool_cannot_reach_a_service_after_an_invalid_call(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as service:
        reach = f"socket.create_connection({service.getsockname()})"
        converse(tmp_path, f"import socket\nloop(lambda call: {reach})")
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()


def test_a_function_named_after_a_tool_is_not_entered(tmp_path):
    script = "log = open('ran', 'a', 1)\ndef weather(call): log.write('ran\\n')\nloop(weather)"
    converse(tmp_path, script, python=need_python("3.12"))
    assert ran(tmp_path) == ""


def test_a_node_loop_that_ignores_the_name(tmp_path):
    need_program("node")
    script = """
import { appendFile } from "node:fs/promises";
const body = JSON.stringify({ model: "m", messages: [], tools: [{ name: "a", input_schema: {} }] });
const reply = await fetch("https://gateway.invalid/v1/messages", { method: "POST", body });
if ((await reply.json()).stop_reason === "tool_use") await appendFile("ran", "a");
"""
    sample = render_all(
        tmp_path, "capture", "node app.mjs", {"app.mjs": script, "ran": ""}
    ).samples[""]
    assert ran(tmp_path) == ""
    assert sample.block().request.host == "gateway.invalid"


def test_a_program_that_no_guard_watches_is_given_no_call(tmp_path):
    [sample] = converse(
        tmp_path, "loop(lambda call: open('ran', 'a').write('x'))", "python -E app.py"
    ).values()
    assert ran(tmp_path) == ""
    assert "No tool call was played" in sample.gaps[0]


def test_run_tools_runs_the_named_tool_alone_with_valid_arguments(tmp_path):
    script = """
def run(call):
    if call["name"] not in ("weather", "delete"):
        return "unknown"
    open("ran", "a").write(json.dumps([call["name"], call["input"]]))
    return "sunny"
loop(run, tools=["delete", "weather"])
"""
    sample = converse(tmp_path, script, **{"run-tools": ["weather", "typo"]})[""]
    name, arguments = json.loads(ran(tmp_path))
    assert (name, type(arguments["city"])) == ("weather", str)
    assert "sunny" in json.dumps(sample.block().requests[2].turns)
    assert sample.gaps == ("`run-tools` names `typo`, which no agent offered.",)


def test_a_hand_made_handoff_is_followed_only_if_run_tools_names_it(tmp_path):
    script = """
def run(call):
    if call["name"].startswith("transfer_to_"):
        loop(lambda call: "unknown", system="You handle " + call["name"][12:], tools=["act"])
        raise SystemExit
    return "unknown"
loop(run, tools=["transfer_to_billing", "transfer_to_human", "transfer_to_sales"])
"""
    samples = converse(
        tmp_path, script, **{"run-tools": ["transfer_to_billing", "transfer_to_sales"]}
    )
    assert lengths(samples) == {"": 2, "handle-billing": 2, "handle-sales": 2}
    [gap] = samples[""].gaps
    assert gap.startswith("`transfer_to_human` may lead to another agent")


def test_a_crash_on_an_ordinary_answer_keeps_what_was_sent(tmp_path):
    sample = converse(tmp_path, "loop(lambda call: 'unknown')\ninput()")[""]
    assert (len(sample.block().requests), sample.gave_up) == (2, True)
    assert sample.gaps == (
        "After 2 requests, `python app.py` exited with code 1: EOFError: EOF when reading a line",
    )


def test_a_program_that_never_stops_asking_is_stopped_at_the_limit(tmp_path):
    sample = converse(tmp_path, "while True: ask([])", requests=5)[""]
    assert (len(sample.block().requests), sample.cut_short, sample.gave_up) == (5, True, False)
    assert "limit of 5 requests" in sample.gaps[0]


def test_a_program_that_lingers_is_stopped_once_it_is_idle_and_not_before(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "_QUIET_SECONDS", 0.2)
    script = f"""
import time
loop(lambda call: "unknown")
until = time.monotonic() + 0.6
while time.monotonic() < until: pass
{SECOND_AGENT}
time.sleep(600)
"""
    samples = converse(tmp_path, script)
    assert lengths(samples) == {"": 2, "write-the-reply": 2}
    assert "fell silent after 4 requests" in samples["write-the-reply"].gaps[0]


def test_requests_without_tools_do_not_use_up_the_room_for_the_first_with_them(tmp_path):
    script = "for _ in range(9): assert ask([], 'Route.', [])[0]['text'] == 'ok'\nask([])"
    assert lengths(converse(tmp_path, script, requests=3)) == {"": 1, "route": 2}


GATEWAY = {"env": {"ANTHROPIC_BASE_URL": "https://gateway.invalid"}}
SDK = "lib/site-packages/anthropic/__init__.py"


def with_sdk(root, sdk):
    """A stand-in for an SDK, since the probe goes by where the code that reads a variable is."""
    files = {**program("by_hand.py"), SDK: f"from by_hand import *\n{sdk}"}
    command = "python -c \"import sys; sys.path += ['lib/site-packages']; import anthropic\""
    return render_all(root, "capture", command, files, **GATEWAY).samples[""].block().request


def test_an_sdk_sees_the_targets_own_host_and_its_children_see_the_stand_in(tmp_path):
    sdk = "ask([], dict(os.environ)['ANTHROPIC_BASE_URL'], url=os.getenv('ANTHROPIC_BASE_URL'))"
    request = with_sdk(tmp_path, sdk)
    assert (request.host, request.system) == ("gateway.invalid", ["<provider>"])


def test_an_sdk_with_a_transport_of_its_own_is_run_again_with_the_stand_ins_address(tmp_path):
    sdk = """
import socket, urllib.parse
socket.getaddrinfo(urllib.parse.urlsplit(os.getenv("ANTHROPIC_BASE_URL")).hostname, 443)
ask([])
"""
    assert with_sdk(tmp_path, sdk).host is None


def test_a_node_client_on_the_https_module_is_redirected(tmp_path):
    need_program("node")
    script = """
const body = JSON.stringify({ model: "m", messages: [], tools: [{ name: "a", input_schema: {} }] });
require("node:https").request("https://gateway.invalid/v1/messages", { method: "POST" }).end(body);
"""
    found = render_all(
        tmp_path, "capture", "node app.cjs", {"app.cjs": script}, requests=1, **GATEWAY
    )
    assert found.samples[""].block().request.host == "gateway.invalid"


def test_a_served_agent_talks_to_the_stand_in_even_after_it_has_answered(tmp_path):
    script = """
import http.server
class Chat(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()
        loop(lambda call: "unknown", system="You serve 127.0.0.1:" + os.environ["PORT"])
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
"""
    client = "python -c \"import urllib.request as u; u.urlopen('http://127.0.0.1:$PORT/')\""
    block = converse(tmp_path, script, client, serve="python app.py")[""].block()
    assert (len(block.requests), block.request.system) == (2, ["You serve 127.0.0.1:<port>"])


def test_a_saved_conversation_is_not_resumed_by_the_next_render(tmp_path):
    script = """
turns = json.load(open("memory.json")) if os.path.exists("memory.json") else []
turns += [{"role": "user", "content": "hi"}]
loop(lambda call: "unknown", system=f"{len(turns)} turns so far.")
json.dump(turns, open("memory.json", "w"))
"""
    first, second = (converse(tmp_path, script)[""].document for _ in range(2))
    assert first == second
