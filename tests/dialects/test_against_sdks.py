"""Our replies, definitions and allow-lists against the makers' own SDKs.

With DRIFT_BOT_TEST_NEWEST set they are the newest ones, and a failure means that a maker changed
its API. Then move the version in scripts/api-definitions.txt, and run that script.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from uv import find_uv_bin

from drift_bot.block import Request, camel_case
from drift_bot.dialects import Answer, Call, reply_to, schema_rules
from tests.block.helpers import STRING, chat_tool, closed, compared, obj, ref, tool
from tests.support.cli import ROOT
from tests.support.optional import need_program

pytestmark = pytest.mark.registry

NEWEST = bool(os.environ.get("DRIFT_BOT_TEST_NEWEST"))
OPENAI = "openai" if NEWEST else "openai@7.79.0"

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
import importlib.util, json, sys
# Their `__init__` files import thousands of types, so they are entered without running them.
for name in ("anthropic", "anthropic.types", "anthropic.types.beta"):
    sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))
from anthropic.lib._parse._transform import SupportedStringFormats, transform_schema
json.dump({
    "formats": list(SupportedStringFormats),
    "transformed": {name: transform_schema(each) for name, each in json.load(sys.stdin).items()},
}, sys.stdout)
"""
ASK_NODE = """
const { toStrictJsonSchema } = require("./package/lib/transform");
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


def test_every_judged_keyword_is_tried():
    assert USES.keys() == schema_rules.JUDGED_KEYWORDS


@pytest.fixture(scope="module")
def python():
    """The command for a Python that has the SDKs. uv keeps it, with its bytecode, between runs."""
    pins = re.findall(r"^(\S+)(==\S+)", (ROOT / "scripts/api-definitions.txt").read_text(), re.M)
    wanted = ",".join(name if NEWEST else name + version for name, version in pins)
    run = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", sys.executable]
    return [*run, "--with", wanted, "python"]


def test_the_definitions_are_not_stale(python, tmp_path):
    subprocess.run([*python, ROOT / "scripts/api-definitions", tmp_path], check=True)
    committed = (ROOT / "drift_bot/dialects/definitions").glob("*.json")
    assert {file.name: file.read_text() for file in committed} == {
        file.name: file.read_text() for file in tmp_path.iterdir()
    }


class Provider(BaseHTTPRequestHandler):
    """Answers with two calls wherever there are tools."""

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        _, host, path = unquote(self.path.partition("?")[0]).split("/", 2)
        body = json.loads(data) if data.startswith(b"{") else {}
        answer = Answer(calls=(Call("find", {}),) * 2 if "tools" in body else ())
        reply = reply_to(Request(body, f"/{path}", host), answer, {}, data)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST


def test_each_sdk_reads_our_replies(python):
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [*python, ROOT / "tests/dialects/programs/clients.py"]
        quiet = os.environ | {"AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1"}
        done = subprocess.run([*command, f"http://127.0.0.1:{server.server_port}"], env=quiet)
        server.shutdown()
    assert done.returncode == 0


def test_gemini(python):
    """Its types are read as text, since they take seconds to import."""
    find = "import importlib.util as util; print(util.find_spec('google.genai').origin)"
    package = Path(subprocess.check_output([*python, "-c", find], text=True).strip()).parent
    source = (package / "types.py").read_text(encoding="utf-8")
    schema = source.partition("\nclass Schema(")[2].partition("\nclass ")[0]
    fields = re.findall(r"^  (\w+): Optional\[", schema, re.MULTILINE)
    assert set(map(camel_case, fields)) == set(schema_rules.subset_of("gemini")["keywords"])


def test_anthropic(python):
    sdk = ask([*python, "-c", ASK_PYTHON])
    assert set(sdk["formats"]) == set(schema_rules.subset_of("anthropic")["formats"])
    transformed = sdk["transformed"]
    assert not any(is_refused(tool(schema, strict=True)) for schema in transformed.values())
    kept = {name for name, schema in transformed.items() if name in schema["properties"]["x"]}
    taken = {name for name, schema in SCHEMAS.items() if not is_refused(tool(schema, strict=True))}
    # The SDK moves these into the description. The docs allow the first, and refuse no annotation.
    assert taken == kept | {"pattern", "contentEncoding", "contentMediaType"}


def test_openai(tmp_path):
    pack = [need_program("npm"), "pack", "--silent", OPENAI]
    archive = subprocess.check_output(pack, cwd=tmp_path, text=True).strip()
    with tarfile.open(tmp_path / archive) as package:  # a few of its thousands of files
        wanted = (
            each for each in package if re.match(r"package/(lib|internal|core)/.*js$", each.name)
        )
        package.extractall(tmp_path, wanted, filter="data")
    kept = set(ask([need_program("node"), "-e", ASK_NODE], cwd=tmp_path))
    taken = {name for name, each in SCHEMAS.items() if not is_refused(chat_tool(each, strict=True))}
    assert taken == kept | {"patternProperties"}  # the docs refuse it only for fine-tuned models
