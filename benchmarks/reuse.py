"""Predicted cache reuse against llama.cpp's real prefix cache, over several turns.

Usage: uv run --with gguf --with huggingface-hub python benchmarks/reuse.py [LLAMA_SERVER]

`llama-server` is in conda-forge's llama.cpp. Weights do not matter to a cache, so the model is one
random layer around SmolLM2's tokenizer. The target is an error of at most 20%.
"""

import copy
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import gguf
import numpy
from huggingface_hub import hf_hub_download

from drift_bot.core.config.model import Config
from drift_bot.dialects import parse_block
from drift_bot.impact.assess import assess

Body = dict[str, Any]

CORPUS = Path(__file__).parents[1] / "tests" / "corpus"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# SGLang's bundled rules are llama.cpp's too: every token before the first difference is reused.
CONFIG = Config(model="sglang:random")
TURNS = 5
WIDTH = 32
TARGET = 0.2
# Below this, a few tokens of the chat template would dominate a relative error.
SMALL_READ = 100
TEMPLATE = """\
<|im_start|>{{ messages[0].role }}
{{ messages[0].content }}
{% for tool in tools or [] %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% for m in messages[1:] %}<|im_start|>{{ m.role }}
{{ m.content or '' }}
{%- for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""
PROSE = " ".join(" ".join(topics[name] for name in sorted(topics)).split())


def extends(body: Body, turn: int) -> None:
    pass


def system_prompt_grows(body: Body, turn: int) -> None:
    body["messages"][0]["content"] += "".join(f" This is question {n}." for n in range(turn))


def time_opens_the_system_prompt(body: Body, turn: int) -> None:
    body["messages"][0]["content"] = f"It is 09:0{turn}. " + body["messages"][0]["content"]


def a_tool_moves_to_the_end(body: Body, turn: int) -> None:
    # No order may come back: a provider would still hold it, and a server with one slot does not.
    for _ in range(turn):
        body["tools"].append(body["tools"].pop(0))


def a_tool_is_loaded(body: Body, turn: int) -> None:
    for number in range(turn):
        body["tools"].append(function(f"extra_{number}", "Loaded on demand.", {"type": "object"}))


def old_results_are_cleared(body: Body, turn: int) -> None:
    results = [message for message in body["messages"] if message["role"] == "tool"]
    for message in results[:-1]:
        message["content"] = "[cleared]"


def the_window_slides(body: Body, turn: int) -> None:
    body["messages"][1:] = body["messages"][1:][-9:]


def a_reminder_ends_the_last_turn(body: Body, turn: int) -> None:
    body["messages"][-1]["content"] += " Remember to answer briefly."


def each_is_a_new_conversation(body: Body, turn: int) -> None:
    body["messages"][1:] = body["messages"][-1:]


BEHAVIOURS: list[Callable[[Body, int], None]] = [
    extends,
    system_prompt_grows,
    time_opens_the_system_prompt,
    a_tool_moves_to_the_end,
    a_tool_is_loaded,
    old_results_are_cleared,
    the_window_slides,
    a_reminder_ends_the_last_turn,
    each_is_a_new_conversation,
]


def function(name: str, description: str, schema: Any) -> Body:
    declaration = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": declaration}


def tool_sets() -> Iterator[list[Body]]:
    """The smallest, median and largest of the corpus's lists that have a tool for each turn."""
    blocks = [parse_block(json.loads(path.read_bytes())) for path in CORPUS.glob("*/base.json")]
    blocks = sorted(
        (b for b in blocks if len(b.tools) >= TURNS), key=lambda b: (len(b.data), b.data)
    )
    for block in (blocks[0], blocks[len(blocks) // 2], blocks[-1]):
        yield [
            function(tool.name, tool.declaration.get("description") or "", tool.schema)
            for tool in block.tools
        ]


def conversation(tools: list[Body], behaviour: Callable[[Body, int], None]) -> list[Body]:
    """A question, a call, its result and an answer on each turn, in prose from Python's manual."""
    position = 0

    def prose(size: int) -> str:
        nonlocal position
        position += size
        return PROSE[position - size : position].strip()

    messages: list[Body] = [{"role": "system", "content": prose(3000)}]
    bodies = []
    for turn in range(TURNS):
        messages.append({"role": "user", "content": prose(150)})
        body = copy.deepcopy({"model": "random", "tools": tools, "messages": messages})
        behaviour(body, turn)
        bodies.append(body)
        arguments = json.dumps({"query": prose(40)})
        called = {"name": tools[0]["function"]["name"], "arguments": arguments}
        call = {"id": f"call_{turn}", "type": "function", "function": called}
        rows = [{"id": 1000 * turn + row, "title": prose(50), "open": True} for row in range(8)]
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(rows)},
            {"role": "assistant", "content": prose(400)},
        ]
    return bodies


def write_model(path: Path) -> None:
    tokenizer = json.loads(Path(hf_hub_download(TOKENIZER, "tokenizer.json")).read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(vocabulary["<|im_start|>"])
    writer.add_eos_token_id(vocabulary["<|im_end|>"])
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (len(tokens), WIDTH)}
    shapes |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), (WIDTH,))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    random = numpy.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype("float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def server(program: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        model, template = Path(folder, "model.gguf"), Path(folder, "template.jinja")
        write_model(model)
        template.write_text(TEMPLATE)
        command = [program, "-m", str(model), "--host", "127.0.0.1", "--port", str(port)]
        command += ["--jinja", "--chat-template-file", str(template)]
        command += ["-np", "1", "--cache-ram", "0", "-c", "32768", "-t", "1"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            try:
                wait_for(f"http://127.0.0.1:{port}/health", run)
                yield f"http://127.0.0.1:{port}/v1/chat/completions"
            finally:
                run.terminate()


def wait_for(url: str, run: subprocess.Popen[bytes]) -> None:
    while run.poll() is None:
        try:
            urllib.request.urlopen(url).close()
            return
        except urllib.error.URLError:
            time.sleep(0.2)
    sys.exit(f"llama-server ended with status {run.returncode}")


def measured(url: str, body: Body) -> tuple[int, int]:
    """The tokens that were read from the cache, and all of the prompt's."""
    data = json.dumps(body | {"max_tokens": 1, "temperature": 0}).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        timings = json.load(reply)["timings"]
    return timings["cache_n"], timings["cache_n"] + timings["prompt_n"]


def main(program: str = "llama-server") -> None:
    every_error: list[float] = []
    print("| The program | Read, measured | Predicted | Worst share | Tokens, from | to |")
    print("|---|--:|--:|--:|--:|--:|")
    with server(program) as url:
        for behaviour in BEHAVIOURS:
            shares, errors = [], []
            for tools in tool_sets():
                bodies = conversation(tools, behaviour)
                block = parse_block(bodies)
                impact = assess(block, block, verdict="interface", config=CONFIG)
                assert impact
                real = [measured(url, body) for body in bodies][1:]
                for row, (read, whole) in zip(impact.reuse, real, strict=True):
                    shares.append((read / whole, row.head))
                    if read >= SMALL_READ:
                        errors.append(row.head * row.tokens / read - 1)
            real_share, predicted = (
                statistics.fmean(column) for column in zip(*shares, strict=True)
            )
            worst = max((ours - theirs for theirs, ours in shares), key=abs)
            span = f"{min(errors):+.0%} | {max(errors):+.0%}" if errors else " | "
            name = behaviour.__name__.replace("_", " ")
            print(f"| {name} | {real_share:.0%} | {predicted:.0%} | {worst * 100:+.0f} | {span} |")
            every_error += errors
    within = sum(abs(error) <= TARGET for error in every_error)
    print(
        f"\nOf {len(every_error)} requests that read {SMALL_READ} tokens or more, {within} were "
        f"predicted within {TARGET:.0%}. Median error {statistics.median(every_error):+.0%}."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
