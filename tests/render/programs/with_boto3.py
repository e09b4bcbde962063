import boto3
from shop import SYSTEM, Address

client = boto3.client("bedrock-runtime")
ASK = {"modelId": "us.claude-x:0", "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
assert client.converse(**ASK)["output"]["message"]["content"] == [{"text": "ok"}]
events = list(client.converse_stream(**ASK)["stream"])
assert events[1]["contentBlockDelta"]["delta"] == {"text": "ok"}
tool = {"toolSpec": {"name": "reroute", "inputSchema": {"json": Address.model_json_schema()}}}
tools = [tool, {"cachePoint": {"type": "default"}}]
client.converse(**ASK, system=[{"text": SYSTEM}], toolConfig={"tools": tools})
