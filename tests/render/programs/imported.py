"""Sends what `import` makes of each SDK's objects, from a process that has the SDKs loaded."""

import json
import pkgutil

from _drift_bot_probe import importer
from by_hand import ask

documents = {}
for name in ("with_anthropic", "with_openai", "with_agents", "with_langchain"):
    documents[name] = importer._document(pkgutil.resolve_name(f"{name}:TOOLS"))
try:
    importer._document(pkgutil.resolve_name("with_pydantic_ai:agent"))
except importer._Unsupported:
    documents["with_pydantic_ai"] = None
ask([{"role": "user", "content": json.dumps(documents)}], "Imported.", tools=[])
