"""Hand-written programs, which validate nothing, crash, loop and linger."""

import json
import time
from types import SimpleNamespace

import pytest

from drift_bot.core.errors import Undetermined
from drift_bot.core.process import Child
from drift_bot.measure.difference import between
from drift_bot.render.sources import capture
from drift_bot.render.stability import assess
from tests.render.loops import SECOND_AGENT, converse, lengths, ran
from tests.render.trees import program, render_all
from tests.support.optional import need_program


def test_a_loop_that_looks_its_tools_up_gets_a_second_turn(tmp_path):
    samples = converse(tmp_path, f"loop(refuse)\n{SECOND_AGENT}")
    assert lengths(samples) == {"": 2, "write-the-reply": 2}
    assert [sample.gaps for sample in samples.values()] == [(), ()]


def test_run_tools_runs_the_named_tool_alone_with_valid_arguments(tmp_path):
    script = """
def run(call):
    if call["name"] not in ("weather", "delete"):
        return refuse(call)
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
        loop(refuse, system="You handle " + call["name"][12:], tools=["act"])
        raise SystemExit
    return refuse(call)
loop(run, tools=["transfer_to_billing", "transfer_to_human", "transfer_to_sales"])
"""
    samples = converse(
        tmp_path, script, **{"run-tools": ["transfer_to_billing", "transfer_to_sales"]}
    )
    assert lengths(samples) == {"": 2, "handle-billing": 2, "handle-sales": 2}
    [gap] = samples[""].gaps
    assert gap.startswith("`transfer_to_human` may lead to another agent")


def test_a_crash_on_an_ordinary_answer_keeps_what_was_sent(tmp_path):
    sample = converse(tmp_path, "loop(refuse)\ninput()")[""]
    assert (len(sample.block().requests), sample.gave_up) == (2, True)
    assert sample.gaps == (
        "After 2 requests, `python app.py` exited with code 1: EOFError: EOF when reading a line",
    )


def test_a_program_that_never_stops_asking_is_stopped_at_the_limit(tmp_path):
    sample = converse(tmp_path, "while True: ask([])", requests=5)[""]
    assert (len(sample.block().requests), sample.cut_short, sample.gave_up) == (5, True, False)
    assert "limit of 5 requests" in sample.gaps[0]


def test_a_program_that_lingers_is_stopped_once_it_is_idle_and_not_before(tmp_path, monkeypatch):
    """The work is done where it is hardest to see: in a thread of a child with no environment."""
    monkeypatch.setattr(capture, "_QUIET_SECONDS", 0.5)
    script = f"""
import subprocess, sys, time
loop(refuse)
work = "import threading, time\\ndef spin():\\n while time.process_time() < 0.8: pass\\n"
subprocess.run([sys.executable, "-c", work + "threading.Thread(target=spin).start()"], env={{}})
{SECOND_AGENT}
time.sleep(600)
"""
    samples = converse(tmp_path, script)
    assert lengths(samples) == {"": 2, "write-the-reply": 2}
    assert "fell silent after 4 requests" in samples["write-the-reply"].gaps[0]


def test_a_program_at_work_when_its_time_is_up_gives_no_recording(tmp_path, monkeypatch):
    def time_out_after_one_request(child, is_over):
        wait(child, lambda: asked.exists())
        now[0] += 1000
        raise Undetermined("timed out")

    asked, now, wait = tmp_path / "checkout/asked", [0], Child.wait
    monkeypatch.setattr(Child, "wait", time_out_after_one_request)
    monkeypatch.setattr(capture, "time", SimpleNamespace(time=time.time, monotonic=lambda: now[0]))
    with pytest.raises(Undetermined, match="in the middle of its conversation"):
        converse(tmp_path, "loop(refuse)\nopen('asked', 'w')\nwhile True: pass")


def test_requests_that_run_at_once_are_answered_in_one_order_whichever_comes_first(tmp_path):
    script = """
import threading, time
order = []
def work(name):
    while name == SLOW and time.thread_time() < 0.05: pass
    loop(lambda call: order.append(name) or refuse(call), system=name, tools=[name])
threads = [threading.Thread(target=work, args=[name]) for name in ("north", "south")]
for step in ("start", "join"):
    for thread in threads: getattr(thread, step)()
ask([], "Sum up " + " ".join(order), ["sum"])
"""
    for slow in ("north", "south"):
        assert "sum-up-north-south" in converse(tmp_path, f"SLOW = '{slow}'{script}")


def findings(root, base, head):
    """The rules that two scripts differ by, and the gaps."""
    old, new = (assess([converse(root, script)[""]]) for script in (base, head))
    found = between(old, new)
    return [finding.rule for finding in found.findings], found.gaps


CATCHING = "try: loop(lambda call: {}[call['name']])\nexcept KeyError as error: print(error)"


@pytest.mark.parametrize(
    ("head", "ending"),
    [
        ("loop(lambda call: {}[call['name']])", ""),
        ("loop(lambda call: {}[call['name']])", "input()"),
        ("loop(lambda call: exit('ValueError: unknown tool'))", ""),
        (CATCHING, ""),
    ],
)
def test_starting_to_refuse_our_made_up_name_is_no_drift(tmp_path, head, ending):
    rules, gaps = findings(tmp_path, f"loop(refuse)\n{ending}", f"{head}\n{ending}")
    assert rules == []
    assert "No tool call was played" in gaps[0]


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ("loop(refuse)", "loop(lambda call: print(call) or call['arguments'])"),
        ("loop(refuse)", "loop(lambda call: exit(0))"),
        (CATCHING, f"{CATCHING}\ninput()"),
    ],
)
def test_starting_to_fail_for_any_other_reason_is_drift(tmp_path, base, head):
    assert findings(tmp_path, base, head)[0] == ["conversation-fails"]


def test_a_clock_that_is_read_for_each_request_has_always_ticked(tmp_path):
    script = "import time\nfor _ in 'abc': ask([], time.strftime('Time: %F %T.'))"
    first, second, third = (one.system for one in converse(tmp_path, script)[""].block().requests)
    assert first != second == third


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
    assert (request.host, request.body["system"]) == ("gateway.invalid", "<provider>")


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
        loop(refuse, system="You serve 127.0.0.1:" + os.environ["PORT"])
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
"""
    client = "python -c \"import urllib.request as u; u.urlopen('http://127.0.0.1:$PORT/')\""
    block = converse(tmp_path, script, client, serve="python app.py")[""].block()
    assert (len(block.requests), block.form.system) == (2, ["You serve 127.0.0.1:<port>"])


def test_a_saved_conversation_is_not_resumed_by_the_next_render(tmp_path):
    script = """
turns = json.load(open("memory.json")) if os.path.exists("memory.json") else []
turns += [{"role": "user", "content": "hi"}]
loop(refuse, system=f"{len(turns)} turns so far.")
json.dump(turns, open("memory.json", "w"))
"""
    first, second = (converse(tmp_path, script)[""].document for _ in range(2))
    assert first == second
