import sys

from google import genai
from shop import FUNCTIONS, SYSTEM

vertex = {"vertexai": True, "project": "shop", "location": "us-central1"}
client = genai.Client(**(vertex if sys.argv[1] == "vertex" else {}))
ASK = {"model": "gemini-x", "contents": "hi"}
assert client.models.generate_content(**ASK).text == "ok"
assert [chunk.text for chunk in client.models.generate_content_stream(**ASK)] == ["ok"]
client.models.generate_content(**ASK, config={"system_instruction": SYSTEM, "tools": FUNCTIONS})
