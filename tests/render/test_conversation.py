"""Whole programs against the script: they validate nothing, crash, hang, loop and linger."""

import json
import time

import pytest

from drift_bot import sandbox
from drift_bot.core import limits
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Child
from drift_bot.render.pairing import unfinished
from drift_bot.render.script import watch
from tests.render.loops import SECOND_AGENT, changes, converse, gaps, replies, results, side
from tests.render.trees import render_all
from tests.support.optional import need_program

TOOLS = "".join(f"def {name}(city): return '{name} ' + city\n" for name in "abcd")
WHOLE = "weather+? weather ."

NO_RESULTS = "The program sends no tool's result back to this agent, so none was compared."
THREAD_FAILS = "import threading; threading.Thread(target=lambda: 1 / 0).start()"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """These count only time in which the program is idle, so a busy machine does not matter."""
    monkeypatch.setattr(watch, "_INPUT_SECONDS", 0.1)
    monkeypatch.setattr(watch, "_SERVER_SECONDS", 0.1)
    monkeypatch.setattr(watch, "_UNWATCHED_SECONDS", 0.02)


def test_every_tool_is_called_in_one_turn_and_one_of_them_again(tmp_path):
    samples = converse(tmp_path, f"{TOOLS}agent(c, a, b)\n{SECOND_AGENT}")
    assert replies(samples) == {"": "a+b+c+? a .", "write-the-reply": "send+? send ."}
    assert results(samples[""])[:3] == [f'[{{"text": "{name} example"}}]' for name in "abc"]
    assert (gaps(samples), samples[""].course.ending) == ([], None)


def test_run_tools_means_only_these(tmp_path):
    samples = converse(tmp_path, f"{TOOLS}agent(a, b)", **{"run-tools": ["b", "typo"]})
    assert replies(samples) == {"": "b+? b ."}
    assert gaps(samples) == [
        "No call was made to `a`, which `run-tools` does not name.",
        "`run-tools` names `typo`, which no agent offered.",
    ]


@pytest.mark.parametrize(
    ("keys", "obstacle", "why"),
    [
        ({"network": ["localhost:9"]}, None, "the target has a `network`"),
        ({}, "a test says so", "runs cannot be contained here"),
    ],
)
def test_a_run_that_is_not_sealed_off_gets_only_the_calls_that_the_user_named(
    tmp_path, monkeypatch, keys, obstacle, why
):
    monkeypatch.setattr(sandbox, "obstacle", lambda: obstacle)
    samples = converse(tmp_path, f"{TOOLS}agent(a, b)", **keys)
    assert replies(samples) == {"": "."}
    assert gaps(samples)[0].startswith(f"No call was made to `a`, `b`, since {why}.")
    named = converse(tmp_path, f"{TOOLS}agent(a, b)", **keys, **{"run-tools": ["b"]})
    assert replies(named) == {"": "b ."}


@pytest.mark.parametrize(
    ("body", "what"),
    [
        ("raise OSError('no network')", "crashed"),
        ("os._exit(3)", "crashed"),
        ("os._exit(0)", "ended without sending its result"),
        ("import threading; threading.Event().wait()", "did not finish the call"),
        ("import time; time.sleep(600)", "did not finish the call"),
    ],
)
def test_a_tool_that_stops_the_program_hides_nothing_else(tmp_path, monkeypatch, body, what):
    monkeypatch.setattr(watch, "_TOOL_SECONDS", 0.1)
    samples = converse(tmp_path, f"{TOOLS}def b(city): {body}\nagent(a, b, c, d)\n{SECOND_AGENT}")
    assert gaps(samples) == [f"No result of `b` was compared: the program {what}."]
    assert all(f"{name} example" in samples[""].document for name in "acd")
    assert replies(samples)["write-the-reply"] == "send+? send ."
    assert (samples[""].course.ending, samples[""].course.fails_on) == (None, ("b",))


def test_outside_a_sandbox_a_client_reaches_the_stand_in_as_its_proxy(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "a test says so")
    script = """
import urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
urllib.request.urlopen("https://llm.invalid/v1/messages", body)
"""
    assert converse(tmp_path, script)[""].block().request.host == "llm.invalid"


def test_a_crash_that_no_call_causes_is_not_laid_on_the_tools(tmp_path):
    samples = converse(tmp_path, "ask([], tools='abcdefgh')\n1 / 0")
    course = samples[""].course
    assert (course.ending.kind, course.fails_on) == ("crash", ())
    assert not any("No result" in gap for gap in gaps(samples))


def test_what_a_tool_says_when_it_has_no_network_is_not_drift(tmp_path):
    script = """
import urllib.request
def weather(city):
    try: urllib.request.urlopen("https://weather.invalid/")
    except OSError as error: return f"No weather ({error%s})"
agent(weather)
"""
    base, head = (converse(tmp_path, script % conversion) for conversion in ("!s", "!r"))
    assert results(base[""]) != results(head[""])
    assert changes(base, head) == set()


def test_a_tool_that_asks_a_person_is_told_yes(tmp_path):
    samples = converse(tmp_path, "def pay(city): return input() and input()\nagent(pay)")
    assert results(samples[""])[0] == '[{"text": "yes"}]'


def test_agents_are_reached_through_tools_of_any_name(tmp_path):
    script = f"""{TOOLS}
def b(city): return loop(system="You translate.", tools=["spell"])
def c(city): loop(system="You refund.", tools=["pay"]); exit()
def d(city): loop(system="You ship.", tools=["post"]); exit()
agent(a, b, c, d)
"""
    samples = converse(tmp_path, script)
    assert sorted(samples) == ["", "refund", "ship", "translate"]
    assert (replies(samples)["ship"], gaps(samples)) == ("post+? post .", [])


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("route", {"enum": ["sales", "billing"]}),
        ("handoff", {"type": "string", "description": "One of: sales, billing"}),
    ],
)
def test_each_agent_that_an_argument_chooses_is_reached(tmp_path, name, parameter):
    schema = {"type": "object", "properties": {"to": parameter}, "required": ["to"]}
    script = f"""
def run(call):
    to = call["input"].get("to")
    return loop(system=to, tools=[to]) if to in ("sales", "billing") else "Error: no"
loop(run, tools=[tool({name!r}, {schema})])
"""
    assert sorted(converse(tmp_path, script)) == ["", "billing", "sales"]


def test_a_program_that_ignores_calls_is_not_tried_with_every_tool(tmp_path):
    script = f"""
if ask([], tools=list("abcdefgh"))[-1]["type"] == "text":
    {SECOND_AGENT}
"""
    samples = converse(tmp_path, script)
    assert replies(samples) == {"": ".", "write-the-reply": "send+? send ."}
    assert gaps(samples) == [NO_RESULTS]


def test_a_loop_that_answers_only_the_first_call_gets_the_rest_one_by_one(tmp_path):
    script = """
turns = [{"role": "user", "content": "hi"}]
while calls := ask(turns, tools="abc")[1:]:
    result = {"type": "tool_result", "tool_use_id": calls[0]["id"], "content": look_up(calls[0])}
    turns += [{"role": "assistant", "content": calls[:1]}, {"role": "user", "content": [result]}]
"""
    assert replies(converse(tmp_path, script)) == {"": "a+b+c b c ."}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return converse(tmp_path_factory.mktemp("plain"), "loop()")


@pytest.mark.parametrize(
    "head",
    [
        "loop(lambda call: {'weather': 'sunny'}[call['name']])",
        "try: loop(lambda call: {'weather': 'sunny'}[call['name']])\n"
        "except KeyError as error: print(error)",
    ],
)
def test_starting_to_refuse_our_made_up_name_is_no_drift(tmp_path, plain, head):
    samples = converse(tmp_path, head)
    assert changes(plain, samples) == set()
    assert gaps(samples)[0].startswith("No invalid call was compared")
    reworded = converse(tmp_path, head.replace("sunny", "{sunny}"))
    assert changes(plain, reworded) == {"a tool result changed"}


@pytest.mark.parametrize(
    ("head", "what"),
    [
        ("loop(lambda call: look_up(call) if 'city' in call['input'] else 1 / 0)", "unknown tool"),
        ("loop(lambda call: 1 / 0 if 'city' in call['input'] else 'no')", "a call to weather"),
        ("loop()\n1 / 0", "as far"),
    ],
)
def test_starting_to_fail_for_any_other_reason_is_drift(tmp_path, plain, head, what):
    assert any(what in message for message in changes(plain, converse(tmp_path, head)))


def test_an_invalid_call_that_gets_no_result_is_left_out_of_the_history(tmp_path, plain):
    script = """
turns = [{"role": "user", "content": "hi"}]
while calls := (content := ask(turns))[1:]:
    known = [call["id"] for call in calls if call["name"] == "weather"]
    results = [{"type": "tool_result", "tool_use_id": id, "content": "sunny"} for id in known]
    turns += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
"""
    samples = converse(tmp_path, script)
    assert replies(samples) == {"": "weather+weather weather ."}
    assert changes(plain, samples) == {"the program no longer gets past a call to an unknown tool"}


def test_a_crash_on_the_answer_is_no_evidence_until_answers_or_partial_is_set(tmp_path):
    script = f"{{'billing': 1}}[loop()]\n{SECOND_AGENT}"
    cut = side(converse(tmp_path, script))
    ending = unfinished(cut, cut, partial=False)
    assert ending.message == "After 3 requests, `python app.py` exited with code 1: KeyError: 'ok'"
    assert "`answers`" in ending.remedy
    assert unfinished(cut, cut, partial=True) is None
    scripted = converse(tmp_path, script, answers=["billing"])
    assert (list(scripted), scripted[""].course.ending) == (["", "write-the-reply"], None)
    assert unfinished(side(scripted), cut, partial=True) == ending


@pytest.mark.parametrize(
    "script",
    [
        "import threading\nthreading.Thread(target=lambda: json.loads(loop())).start()",
        "import pickle\nloop()\npickle.loads(b'')",
        # Its own frame comes before far more of a library's than a report would quote.
        "import threading\ndeep = 'def f(n): return g(n - 1) if n else 1 / 0\\ndef g(n): f(n)'\n"
        "exec(deep)\nthreading.Thread(target=lambda: loop() and f(99)).start()",
        "import _thread, time\nloop()\n_thread.start_new(lambda: 1 / 0, ())\ntime.sleep(0.2)",
    ],
)
def test_a_crash_counts_without_an_exit_code_and_though_it_looks_like_the_end_of_input(
    tmp_path, script
):
    assert converse(tmp_path, script)[""].course.ending.kind == "crash"


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_trace_that_the_program_got_past_is_no_crash(tmp_path, monkeypatch, stream):
    """It is printed just before the last request, and the machine is slow to read it."""
    read = Child._read
    monkeypatch.setattr(Child, "_read", lambda *given: time.sleep(0.03) or read(*given))
    script = f"import sys, traceback\ntraceback.print_stack(file=sys.{stream})\nloop(tools=[])"
    assert converse(tmp_path, script)[""].course.ending is None


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("import logging; logging.warning('slow', stack_info=True)", None),
        ("class Client:\n def __del__(self): 1 / 0\nClient()", None),
        # One harmless stack does not excuse another.
        ("import atexit; atexit.register(lambda: 1 / 0)\n" + THREAD_FAILS, "crash"),
    ],
)
def test_a_stack_that_skipped_none_of_the_programs_work_is_no_crash(tmp_path, ending, kind):
    found = converse(tmp_path, f"loop(tools=[])\n{ending}")[""].course.ending
    assert (found and found.kind) == kind


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("console.trace('done'); process.emitWarning('old', 'DeprecationWarning')", None),
        ("(async () => JSON.parse('ok'))().catch(console.trace)", "crash"),
        ("(async () => JSON.parse('ok'))()", "crash"),
    ],
)
def test_nor_is_one_from_node_unless_it_tells_of_an_error(tmp_path, ending, kind):
    need_program("node")
    script = """
const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "hi" }] });
await fetch("https://api.anthropic.com/v1/messages", { method: "POST", body });
"""
    command = "node --trace-warnings --unhandled-rejections=warn app.mjs"
    sample = render_all(tmp_path, "capture", command, {"app.mjs": script + ending}).samples[""]
    assert (sample.course.ending and sample.course.ending.kind) == kind


def test_a_pipeline_is_told_to_go_on_while_each_line_leads_to_a_new_agent(tmp_path):
    script = "for step in ('plan', 'draft', 'send'): loop(system=step, tools=[], question=input())"
    assert list(converse(tmp_path, script)) == ["", "draft", "send"]


def test_only_a_limit_that_the_user_set_excuses_a_cut(tmp_path, monkeypatch):
    script = "turns = []\nwhile True: loop(turns=turns)"
    own = side(converse(tmp_path, script, requests=5))
    assert (len(own.blocks[""].block.requests), unfinished(own, own, partial=False)) == (5, None)
    assert own.blocks[""].gaps == (
        "The program was stopped at the limit of 5 requests (`requests`).",
    )
    monkeypatch.setattr("drift_bot.render.script.play.DEFAULT_REQUESTS", 5)
    ours = side(converse(tmp_path, script))
    assert unfinished(ours, ours, partial=False).kind == "limit"


def test_conversations_like_the_first_do_not_use_up_the_limit(tmp_path):
    script = f"for n in range(12): loop(question=f'Topic {{n}}')\n{SECOND_AGENT}"
    samples = converse(tmp_path, script, requests=8)
    assert (list(samples), samples[""].course.ending) == (["", "write-the-reply"], None)


def test_an_agent_without_tools_is_an_agent(tmp_path):
    base, head = (converse(tmp_path, f"loop(system='{rule}', tools=[])") for rule in ("A.", "B."))
    assert (replies(base), gaps(base)) == ({"": "."}, [])
    assert changes(base, head) == {"the system prompt changed"}


def test_a_program_that_sends_nothing_is_broken(tmp_path):
    with pytest.raises(Broken, match="exited with code 0 before it sent a model request"):
        converse(tmp_path, "pass")


def test_a_request_past_the_limit_is_undetermined(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "JSON_FILE_BYTES", 1000)
    with pytest.raises(Undetermined, match="more than the limit"):
        converse(tmp_path, "loop(question='x' * 5000)")


def test_requests_without_tools_do_not_use_up_the_room_for_the_first_with_them(tmp_path):
    script = "for _ in range(3): assert loop(system='Route.', tools=[]) == 'ok'\nloop()"
    assert replies(converse(tmp_path, script, requests=1)) == {"": ".", "route": ". . ."}


def test_a_sleep_is_waited_for_and_an_idle_worker_has_ended_normally(tmp_path):
    """The work is done where it is hardest to see: in a thread of a child with no environment."""
    script = f"""
import queue, subprocess, sys, time
loop()
time.sleep(0.25)
work = "import threading, time\\ndef spin():\\n while time.process_time() < 0.15: pass\\n"
subprocess.run([sys.executable, "-c", work + "threading.Thread(target=spin).start()"], env={{}})
{SECOND_AGENT}
queue.Queue().get()
"""
    samples = converse(tmp_path, script)
    assert (list(samples), samples[""].course.ending) == (["", "write-the-reply"], None)


def test_a_worker_that_polls_has_ended_normally(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_POLLING_SECONDS", 0.6)
    samples = converse(tmp_path, "import time\nloop()\nwhile True: time.sleep(0.03)")
    assert (replies(samples), samples[""].course.ending) == ({"": WHOLE}, None)


def test_a_sleep_that_outlasts_the_time_limit_is_no_evidence(tmp_path):
    script = "import select\nloop()\nselect.epoll().poll(3000)"
    assert converse(tmp_path, script)[""].course.ending.kind == "stuck"


def test_a_listener_that_sends_nothing_is_soon_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_LISTENER_SECONDS", 0.1)
    script = "import http.server as s\ns.HTTPServer(('127.0.0.1', 0), None).serve_forever()"
    with pytest.raises(Undetermined, match="waited for a connection or for input"):
        converse(tmp_path, script)


def questions(sample):
    last = [sample.block(), *sample.block().later][-1]
    return [part.value for part in last.prompt if (part.role, part.kind) == ("user", "text")]


CHAT = "turns = []\nwhile True: loop(turns=turns, question=input())"
OURS = ["Hello, what can you do?", "Thanks. What else?"]


@pytest.mark.parametrize(
    ("script", "command", "asked"),
    [
        (CHAT, "python app.py", OURS),
        (f"input('Name? ')\n{CHAT}", "python app.py", OURS),
        (CHAT, "echo 'my own'  words | python app.py", ["my own words", OURS[1]]),
        ("loop(question=open(0).read())", "echo mine | python app.py", ["mine\n"]),
        ("loop(question=json.loads(open(0).read() or '\"no\"'))", "python app.py", ["no"]),
    ],
)
def test_a_program_that_reads_its_input_gets_two_turns(tmp_path, script, command, asked):
    sample = converse(tmp_path, script, command)[""]
    assert (questions(sample), sample.course.ending) == (asked, None)


def test_nodes_readline_gets_each_line_when_it_asks(tmp_path, monkeypatch):
    need_program("node")
    monkeypatch.setattr(watch, "_INPUT_SECONDS", 0.2)
    script = """
import { createInterface } from "node:readline/promises";
const terminal = createInterface({ input: process.stdin });
await new Promise((resolve) => setTimeout(resolve, 50)); // the first line is lost meanwhile
const messages = [];
for (;;) {
  messages.push({ role: "user", content: await terminal.question("> ") });
  const body = JSON.stringify({ model: "m", messages });
  const reply = await fetch("https://api.anthropic.com/v1/messages", { method: "POST", body });
  messages.push({ role: "assistant", content: (await reply.json()).content });
}
"""
    sample = render_all(tmp_path, "capture", "node app.mjs", {"app.mjs": script}).samples[""]
    assert (questions(sample), sample.course.ending) == (OURS, None)


SAVING = """
turns = json.load(open("memory.json")) if LOADS and os.path.exists("memory.json") else []
loop(turns=turns)
json.dump(turns, open("memory.json", "w"))
"""


def test_a_saved_session_is_resumed_once_and_by_no_other_render(tmp_path, plain):
    base, again, head = (converse(tmp_path, f"LOADS = {loads}{SAVING}") for loads in (1, 1, 0))
    assert (replies(base), questions(base[""])) == ({"": f"{WHOLE} ."}, ["hi", "hi"])
    assert again[""].document == base[""].document
    lost = "the program no longer sends the earlier turns of a saved session"
    assert lost in changes(base, head)
    # A file that nothing reads back is no reason to tell two sides apart.
    assert changes(plain, head) == set()


def test_a_served_agent_is_asked_twice_and_heard_after_it_has_answered(tmp_path):
    script = """
import http.server
turns = []
class Chat(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()
        loop(turns=turns, system="You serve 127.0.0.1:" + os.environ["PORT"])
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Chat).serve_forever()
"""
    client = f"{need_program('curl')} -so /dev/null 127.0.0.1:$PORT"
    samples = converse(tmp_path, script, client, serve="python app.py")
    assert replies(samples) == {"": f"{WHOLE} ."}
    assert samples[""].block().form.system == ["You serve 127.0.0.1:<port>"]


def test_a_gateway_that_passes_our_calls_on_is_not_waited_for_like_a_tool(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_TOOL_SECONDS", 3600)
    script = """
import select, socket
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
while True:
    if select.select([server], [], [], 0.5)[0]:  # a timer, as most servers have
        with server.accept()[0] as client:
            if client.recv(999):
                client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + json.dumps(ask([])).encode())
"""
    client = f"{need_program('curl')} -so /dev/null 127.0.0.1:$PORT"
    samples = converse(tmp_path, script, client, serve="python app.py", timeout=30)
    assert (samples[""].course.ending, gaps(samples)) == (None, [NO_RESULTS])


def test_a_server_that_has_answered_its_client_is_waited_for_while_its_tool_is_slow(tmp_path):
    """Its client waits for the model's calls, as a gateway's does, but is not told of them."""
    script = """
import by_hand, select, socket
server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
def ask_then_reply(*arguments, **keys):
    content = ask(*arguments, **keys)
    if client.fileno() >= 0:
        client.sendall(b"HTTP/1.0 202 OK\\r\\n\\r\\n")
        client.close()
        select.select([], [], [], 0.5 if content[1:] else 0)
    return content
by_hand.ask = ask_then_reply
while True:
    with server.accept()[0] as client:
        if client.recv(999):
            loop()
"""
    client = f"{need_program('curl')} -s 127.0.0.1:$PORT"
    samples = converse(tmp_path, script, client, serve="python app.py")
    assert (replies(samples), gaps(samples)) == ({"": WHOLE}, [])


def test_a_guardrail_gets_the_boolean_that_lets_the_program_go_on(tmp_path):
    script = """
verdict = json.loads(loop(system='Reply in JSON: {"is_unsafe": true or false}', tools=[]))
if not verdict["is_unsafe"]:
    loop()
"""
    assert replies(converse(tmp_path, script))[""] == WHOLE


def test_requests_that_run_at_once_are_answered_in_one_order_whichever_comes_first(tmp_path):
    script = """
import threading, time
order = []
def work(name):
    while name == SLOW and time.thread_time() < 0.05: pass
    loop(system=name, tools=[name])
    order.append(name)
threads = [threading.Thread(target=work, args=[name]) for name in ("north", "south")]
for step in ("start", "join"):
    for thread in threads: getattr(thread, step)()
loop(system="Sum up " + " ".join(order), tools=[])
"""
    for slow in ("north", "south"):
        assert "sum-up-north-south" in converse(tmp_path, f"SLOW = '{slow}'{script}")


def test_a_clock_that_is_read_for_each_request_has_always_ticked(tmp_path):
    script = "import time\nfor _ in 'abc': ask([], time.strftime('Time: %F %T.'), [])"
    sample = converse(tmp_path, script)[""]
    first, second, third = (one.body["system"] for one in sample.block().requests)
    assert first != second == third


def test_a_large_image_is_compared_by_its_digest(tmp_path):
    image = "[{'type': 'image', 'source': {'type': 'base64', 'data': 'AAAA' * 99999 + '%s'}}]"
    base, head = (converse(tmp_path, f"loop(question={image % end})") for end in ("AA==", "AB=="))
    assert len(base[""].document) < 10_000
    assert changes(base, head) == {"part of a user turn changed"}


def test_embeddings_are_recorded_beside_the_agents(tmp_path):
    script = """
import urllib.request
body = json.dumps({"model": "small", "input": "hi"}).encode()
urllib.request.urlopen("https://api.openai.com/v1/embeddings", body)
loop()
"""
    samples = converse(tmp_path, script)
    assert json.loads(samples["embeddings"].document)["requests"][0]["body"]["model"] == "small"
