import sys

import anthropic
from shop import FUNCTIONS, SYSTEM, Address

TOOLS = [anthropic.beta_tool(function) for function in FUNCTIONS]
ASK = {"model": "claude-x", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}

if __name__ == "__main__":
    client = anthropic.Anthropic()
    assert client.messages.create(**ASK).content[0].text == "ok"
    with client.messages.stream(**ASK) as stream:
        assert stream.get_final_text() == "ok"
    if sys.argv[1] == "model":
        schema = Address.model_json_schema()
        tool = {"name": "Address", "description": Address.__doc__, "input_schema": schema}
        client.messages.create(**ASK, system=SYSTEM, tools=[tool])
    else:
        client.beta.messages.tool_runner(**ASK, system=SYSTEM, tools=TOOLS).until_done()
