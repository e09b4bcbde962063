import anthropic
from shop import FUNCTIONS, Address

TOOLS = [anthropic.beta_tool(function) for function in FUNCTIONS]
ASK = {"model": "claude-x", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}

if __name__ == "__main__":
    client = anthropic.Anthropic()
    assert client.messages.create(**ASK).content[0].text == "ok"
    with client.messages.stream(**ASK) as stream:
        assert stream.get_final_text() == "ok"
    schema = Address.model_json_schema()
    tool = {"name": "Address", "description": Address.__doc__, "input_schema": schema}
    client.messages.create(**ASK, system="You fill in a model.", tools=[tool])
    client.beta.messages.tool_runner(**ASK, system="You run the tools.", tools=TOOLS).until_done()
