"""The one-line programs that `init` writes for an agent with no entry point, on real SDKs."""

import pytest

from tests.init.test_guesses import plans
from tests.render.conftest import sdk_python  # noqa: F401
from tests.render.trees import render

LANGCHAIN = '''
from langchain.agents import create_agent

def weather(city: str) -> str:
    """Look out of the window."""

agent = create_agent("openai:gpt-x", [weather])
'''


@pytest.mark.registry
def test_a_langchain_agent(tmp_path, sdk_python):  # noqa: F811
    files = {"agent.py": LANGCHAIN}
    [target] = plans(files)[0].targets
    assert "from agent import agent" in target.source[1]
    block = render(tmp_path, *target.source, files, python=sdk_python, requests=1).block()
    assert [tool.name for tool in block.tools] == ["weather"]
