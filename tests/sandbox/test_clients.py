"""Real clients, with nothing patched, reach the stand-in at their providers' own names."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from drift_bot.dialects import Answer
from drift_bot.render.program import Program
from drift_bot.render.serve import serving
from tests.render.trees import make_tree, target
from tests.support.optional import need_program, need_sandbox
from tests.support.sdks import python_with

FILES = {path.name: path.read_text() for path in Path(__file__).parent.glob("programs/*.*")}
IN_BOTH_LANGUAGES = {
    "openai": "api.openai.com",
    "azure": "shop.openai.azure.com",
    "anthropic": "api.anthropic.com",
    "gemini": "generativelanguage.googleapis.com",
    "vertex": "us-central1-aiplatform.googleapis.com",
    "bedrock": "bedrock-runtime.us-east-1.amazonaws.com",
    "agent": "api.anthropic.com",
}
CURL = """curl -sSf {} -H content-type:application/json -H 'authorization: Bearer sk-1' \
-d '{{"model": "desk", "messages": [{{"role": "user", "content": "client:curl"}}]}}'"""


class Recorder:
    def __init__(self):
        self.requests = {}

    def answer(self, request, client):
        self.requests[re.search(r"client:([\w-]+)", json.dumps(request.body))[1]] = request
        return Answer()


def requests_of(tree, command, **keys):
    """By the name that each client gives itself."""
    need_sandbox()
    recorder, program = Recorder(), Program(tree, target("capture", command, timeout=900, **keys))
    with program.open_run() as run:
        run.stand_in.play(recorder.answer)
        with serving(run), run.start() as child:
            finished = child.wait()
    assert (finished.code, program.refused) == (0, ()), finished.output
    return recorder.requests


def hosts(requests):
    return {name: request.host for name, request in requests.items()}


@pytest.mark.registry
def test_python_clients(tmp_path, sdk_python):
    tree = make_tree(tmp_path, FILES, python=sdk_python)
    assert hosts(requests_of(tree, "python clients.py")) == IN_BOTH_LANGUAGES | {
        "claude-on-bedrock": "bedrock-runtime.us-east-1.amazonaws.com",
        "claude-on-vertex": "us-east5-aiplatform.googleapis.com",
        "litellm": "api.anthropic.com",
        "aiohttp": "api.mistral.ai",
    }


@pytest.mark.registry
def test_node_clients(tmp_path, node_modules):
    (tmp_path / "node_modules").symlink_to(node_modules)
    assert hosts(requests_of(make_tree(tmp_path, FILES), "node clients.mjs")) == {
        **IN_BOTH_LANGUAGES,
        "ai-sdk": "api.anthropic.com",
        "ai-gateway": "ai-gateway.vercel.sh",
    }


@pytest.mark.registry
def test_what_litellms_proxy_sends_on_is_what_is_heard(tmp_path):
    models = [{"model_name": "desk", "litellm_params": {"model": "anthropic/claude-x"}}]
    settings = {"model_list": models, "general_settings": {"master_key": "sk-1"}}
    python = python_with("litellm[proxy]==1.108.22")
    tree = make_tree(tmp_path, {"proxy.yaml": json.dumps(settings)}, python=python)
    client = CURL.format("localhost:4000/v1/chat/completions")
    [sent] = requests_of(tree, client, serve="litellm --config proxy.yaml --port 4000").values()
    assert (sent.host, sent.path) == ("api.anthropic.com", "/v1/messages")
    assert sent.body["model"] == "claude-x"


@pytest.mark.parametrize("options", ["", "--http2", "--http1.0"])
def test_curl(tmp_path, options):
    need_program("curl")
    command = CURL.format(f"{options} https://api.groq.com/openai/v1/chat/completions")
    assert hosts(requests_of(make_tree(tmp_path), command)) == {"curl": "api.groq.com"}


@pytest.mark.slow
def test_a_go_client(tmp_path):
    tree = make_tree(tmp_path, FILES)
    subprocess.run([need_program("go"), "build", "client.go"], cwd=tree.checkout, check=True)
    assert hosts(requests_of(tree, "./client")) == {"go": "openrouter.ai"}
