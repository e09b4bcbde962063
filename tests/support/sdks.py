"""Real SDKs, each set installed once and kept for later runs. No contained run can alter one."""

import fcntl
import hashlib
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.github_spec import DOWNLOAD_ENVIRONMENT, DOWNLOADS
from tests.support.optional import need_program, need_python, need_sandbox

PYTHON_SDKS = """
anthropic==2.25.0 boto3==1.45.8 fastmcp==4.2.10 google-genai==3.12.0 langchain-core==1.9.6
langchain-openai==1.8.11 litellm==1.114.2 mcp==2.4.1 openai==3.76.1 openai-agents==0.28.0
pydantic==2.14.4 pydantic-ai-slim==2.82.0 google-adk==2.17.1 langchain==1.7.1
langgraph-supervisor==0.0.31 azure-identity==1.27.1 claude-agent-sdk==0.2.205
"""
OLDER_PYTHON_SDKS = "mcp==1.10.1 pydantic==2.11.7"
NODE_SDKS = """
ai@7.1.5 @ai-sdk/anthropic@4.0.119 @ai-sdk/google@4.0.137 @ai-sdk/openai@4.0.133 zod@4.6.7
@aws-sdk/client-bedrock-runtime@3.1197.0 @modelcontextprotocol/sdk@1.32.3 typescript@5.9.3
@openai/agents@0.20.0 openai@7.82.1 @anthropic-ai/sdk@1.25.0 @google/genai@3.12.0
@anthropic-ai/claude-agent-sdk@0.3.358
"""


def installed(*commands):
    """The folder in which these commands have been run."""
    need_sandbox()  # SDKs go to their providers' real names
    folder = DOWNLOADS / f"sdks-{hashlib.sha256(repr(commands).encode()).hexdigest()[:16]}"
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for program, *arguments in commands:
                found = find_uv_bin() if program == "uv" else need_program(program)
                subprocess.run(
                    [found, *arguments],
                    cwd=folder,
                    env=DOWNLOAD_ENVIRONMENT,
                    check=True,
                    timeout=900,
                )
            (folder / "done").touch()
    return folder


def python_with(requirements, python=sys._base_executable):
    create = ["uv", "--quiet", "venv", "--python", str(python), "env"]
    install = ["uv", "--quiet", "pip", "install", "--python", "env", "--link-mode=hardlink"]
    # Collecting garbage is a tenth of the time that an SDK takes to import.
    no_gc = ["sh", "-c", "cd env/lib/*/site-packages && echo 'import gc; gc.disable()' >no_gc.pth"]
    return installed(create, install + requirements.split(), no_gc) / "env/bin/python"


def node_modules_with(packages):
    flags = ["--prefix=.", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    return installed(["npm", "install", *flags, *packages.split()]) / "node_modules"


@pytest.fixture(scope="session")
def sdk_python():
    return python_with(PYTHON_SDKS)


@pytest.fixture(scope="session")
def older_sdk_python():
    # These releases have no wheels for the newest Python.
    return python_with(OLDER_PYTHON_SDKS, need_python("3.12"))


@pytest.fixture(scope="session")
def node_modules():
    return node_modules_with(NODE_SDKS)
