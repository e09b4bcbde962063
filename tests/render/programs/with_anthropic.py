import anthropic
from shop import FUNCTIONS, Address

TOOLS = [anthropic.beta_tool(function) for function in FUNCTIONS]
ASK = {"model": "claude-x", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}

if __name__ == "__main__":
    client = anthropic.Anthropic()
    schema = Address.model_json_schema()
    tool = {"name": "Address", "description": Address.__doc__, "input_schema": schema}
    no_calls = {"tools": [tool], "tool_choice": {"type": "none"}}
    assert (
        client.messages.create(**ASK, **no_calls, system="You fill in a model.").content[0].text
        == "ok"
    )
    client.beta.messages.tool_runner(**ASK, system="You run the tools.", tools=TOOLS).until_done()
