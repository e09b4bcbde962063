"""The allow-lists against the newest SDKs. A failure means that a maker changed its rules."""

import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from drift_bot.block.refusals import schemas, strict
from tests.block.helpers import STRING, chat_tool, closed, compared, obj, ref, tool
from tests.support.optional import need_program

pytestmark = pytest.mark.registry

NUMBER = {"type": "number"}
ARRAY = {"type": "array", "items": STRING}
OBJECT = closed(obj("a", a=STRING))
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


def uses(schema, value, *keywords):
    return {keyword: schema | {keyword: value} for keyword in keywords}


USES = {
    "type": STRING,
    **dict.fromkeys(("properties", "required", "additionalProperties"), OBJECT),
    **uses(NUMBER, 1, *BOUNDS),
    **uses(STRING, 1, "minLength", "maxLength"),
    **uses(STRING, "a", "pattern", "contentEncoding", "contentMediaType"),
    **uses(STRING, "#", "$dynamicRef", "$recursiveRef"),
    **uses(STRING, STRING, "not", "if", "then", "else", "contentSchema"),
    **uses(ARRAY, 1, "minItems", "maxItems", "minContains", "maxContains"),
    **uses(ARRAY, STRING, "items", "contains", "additionalItems", "unevaluatedItems"),
    **uses(OBJECT, 1, "minProperties", "maxProperties"),
    **uses(OBJECT, STRING, "propertyNames", "unevaluatedProperties"),
    **uses(OBJECT, {"a": OBJECT}, "patternProperties", "dependentSchemas", "dependencies"),
    **{keyword: {keyword: [STRING, NUMBER]} for keyword in ("anyOf", "oneOf", "allOf")},
    "dependentRequired": OBJECT | {"dependentRequired": {"a": ["a"]}},
    "prefixItems": ARRAY | {"prefixItems": [STRING]},
    "uniqueItems": ARRAY | {"uniqueItems": True},
    "enum": {"enum": ["a"]},
    "const": {"const": "a"},
    "$ref": ref("D"),
}
SCHEMAS = {
    keyword: closed(obj("x", x=use)) | {"$defs": {"D": STRING}} for keyword, use in USES.items()
}

ASK_PYTHON = """
import json, sys
from anthropic.lib._parse._transform import SupportedStringFormats, transform_schema
from google.genai.types import Schema
json.dump({
    "gemini": [field.alias for field in Schema.model_fields.values()],
    "formats": list(SupportedStringFormats),
    "transformed": {name: transform_schema(each) for name, each in json.load(sys.stdin).items()},
}, sys.stdout)
"""
ASK_NODE = """
const { toStrictJsonSchema } = require("openai/lib/transform");
const schemas = Object.entries(JSON.parse(require("fs").readFileSync(0)));
const kept = schemas.filter(([keyword, schema]) => {
  try { return keyword in toStrictJsonSchema(schema).properties.x } catch { return false }
});
console.log(JSON.stringify(kept.map(([keyword]) => keyword)));
"""


def ask(command, **options):
    output = subprocess.check_output(command, input=json.dumps(SCHEMAS), text=True, **options)
    return json.loads(output)


def is_refused(one_tool):
    return compared([], [one_tool]).verdict == "broken"


@pytest.fixture(scope="module")
def python_sdks():
    run = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", sys.executable]
    return ask([*run, "--with", "anthropic", "--with", "google-genai", "python", "-c", ASK_PYTHON])


def test_every_judged_keyword_is_tried():
    assert USES.keys() == strict.JUDGED_KEYWORDS


def test_gemini(python_sdks):
    assert set(python_sdks["gemini"]) == schemas.GEMINI_KEYWORDS


def test_anthropic(python_sdks):
    assert set(python_sdks["formats"]) == strict.ANTHROPIC_FORMATS
    transformed = python_sdks["transformed"]
    assert not any(is_refused(tool(schema, strict=True)) for schema in transformed.values())
    kept = {name for name, schema in transformed.items() if name in schema["properties"]["x"]}
    taken = {name for name, schema in SCHEMAS.items() if not is_refused(tool(schema, strict=True))}
    # The SDK moves these into the description. The docs allow the first, and refuse no annotation.
    assert taken == kept | {"pattern", "contentEncoding", "contentMediaType"}


def test_openai(tmp_path):
    install = [
        need_program("npm"),
        "install",
        "--silent",
        "--no-audit",
        "--no-fund",
        "openai@latest",
    ]
    subprocess.run([*install, "--prefix", tmp_path], check=True)
    kept = set(ask([need_program("node"), "-e", ASK_NODE], cwd=tmp_path))
    taken = {name for name, each in SCHEMAS.items() if not is_refused(chat_tool(each, strict=True))}
    assert taken == kept | {"patternProperties"}  # the docs refuse it only for fine-tuned models
