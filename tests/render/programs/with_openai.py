import sys

import openai
from shop import SYSTEM, Address

client = openai.OpenAI()
TOOLS = [openai.pydantic_function_tool(Address)]
ASK = {"model": "gpt-x", "messages": [{"role": "system", "content": SYSTEM}]}

if __name__ == "__main__" and sys.argv[1] == "responses":
    assert client.responses.create(model="gpt-x", input="hi").output_text == "ok"
    with client.responses.stream(model="gpt-x", input="hi") as stream:
        assert stream.get_final_response().output_text == "ok"
    client.responses.parse(
        model="gpt-x", instructions=SYSTEM, input="hi", tools=TOOLS, text_format=Address
    )
elif __name__ == "__main__":
    if sys.argv[1] != "chat":
        client = openai.OpenAI(base_url=sys.argv[1])
    assert client.chat.completions.create(**ASK).choices[0].message.content == "ok"
    chunks = client.chat.completions.create(**ASK, stream=True)
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["ok"]
    client.chat.completions.create(**ASK, tools=TOOLS)
