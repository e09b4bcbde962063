"""Real SDKs, installed once for a whole run, however many xdist workers it has."""

import fcntl
import os
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.optional import need_program, need_python

PYTHON_SDKS = """
anthropic==2.25.0 boto3==1.45.8 fastmcp==4.2.10 google-genai==3.12.0 langchain-core==1.9.6
langchain-openai==1.8.11 litellm==1.114.2 mcp==2.4.1 openai==3.76.1 openai-agents==0.28.0
pydantic==2.14.4 pydantic-ai-slim==2.82.0 google-adk==2.17.1 langchain==1.7.1
langgraph-supervisor==0.0.31
"""
OLDER_PYTHON_SDKS = "mcp==1.10.1 pydantic==2.11.7"
NODE_SDKS = """
ai@7.1.5 @ai-sdk/anthropic@4.0.119 @ai-sdk/google@4.0.137 @ai-sdk/openai@4.0.133 zod@4.6.7
@aws-sdk/client-bedrock-runtime@3.1197.0 @modelcontextprotocol/sdk@1.32.3 typescript@5.9.3
@openai/agents@0.20.0
"""


def _installed(tmp_path_factory, name, *commands):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            for command in commands:
                subprocess.run(command, cwd=folder, check=True, timeout=900)
            (folder / "done").touch()
    return folder


def _python_with(tmp_path_factory, name, requirements, python=sys.executable):
    uv = [find_uv_bin(), "--quiet"]
    create = [*uv, "venv", "--clear", "--python", python, "env"]
    install = [*uv, "pip", "install", "--python", "env", "--link-mode=hardlink"]
    # Collecting garbage is a tenth of the time that an SDK takes to import.
    no_gc = ["sh", "-c", "cd env/lib/*/site-packages && echo 'import gc; gc.disable()' >no_gc.pth"]
    folder = _installed(tmp_path_factory, name, create, install + requirements.split(), no_gc)
    return folder / "env/bin/python"


@pytest.fixture(scope="session")
def sdk_python(tmp_path_factory):
    return _python_with(tmp_path_factory, "python-sdks", PYTHON_SDKS)


@pytest.fixture(scope="session")
def older_sdk_python(tmp_path_factory):
    python = need_python("3.12")  # these releases have no wheels for the newest
    return _python_with(tmp_path_factory, "older-python-sdks", OLDER_PYTHON_SDKS, python)


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    flags = ["--prefix=.", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    install = [need_program("npm"), "install", *flags, *NODE_SDKS.split()]
    return _installed(tmp_path_factory, "node-sdks", install) / "node_modules"
