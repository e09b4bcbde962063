import openai
from shop import Address

client = openai.OpenAI()
TOOLS = [openai.pydantic_function_tool(Address)]
ASK = {"model": "gpt-x", "messages": [{"role": "system", "content": "You chat."}]}

if __name__ == "__main__":
    chunks = client.chat.completions.create(**ASK, tools=TOOLS, tool_choice="none", stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "ok"
