"""Prints what the SDKs of Anthropic and Google know of schemas, given some on standard input."""

import json
import sys

from anthropic.lib._parse._transform import SupportedStringFormats, transform_schema
from google.genai.types import Schema

facts = {
    "anthropic formats": list(SupportedStringFormats),
    "transformed": {name: transform_schema(each) for name, each in json.load(sys.stdin).items()},
    "gemini keywords": [field.alias for field in Schema.model_fields.values()],
}
json.dump(facts, sys.stdout)
