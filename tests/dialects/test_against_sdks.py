"""Our replies, definitions and allow-lists against the makers' own SDKs.

With DRIFT_BOT_TEST_NEWEST set they are the newest ones, and a failure means that a maker changed
its API. Then move the version in scripts/api-definitions.txt, and run that script.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest
from uv import find_uv_bin

from drift_bot.block import Request
from drift_bot.dialects import Answer, Call, reply_to
from drift_bot.dialects.schema_rules import JUDGED_KEYWORDS, subset_of
from tests.block.helpers import STRING, chat_tool, closed, compared, obj, ref, tool
from tests.support.cli import ROOT
from tests.support.github_spec import DOWNLOADS
from tests.support.optional import need_program

pytestmark = pytest.mark.registry

NEWEST = bool(os.environ.get("DRIFT_BOT_TEST_NEWEST"))
PINS = (ROOT / "scripts/api-definitions.txt").read_text()
PROGRAMS = ROOT / "tests/dialects/programs"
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


def remembered(work, *inputs):
    """What a pinned SDK says depends on nothing but `inputs`, so it is asked once on a machine."""
    if NEWEST:
        return work()
    file = DOWNLOADS / f"sdk-says-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}.json"
    if not file.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps(work()))
        unfinished.replace(file)
    return json.loads(file.read_text())


def is_refused(one_tool):
    return compared([], [one_tool]).verdict == "broken"


def test_every_judged_keyword_is_tried():
    assert USES.keys() == JUDGED_KEYWORDS


def python_command():
    """For a Python that has the SDKs. uv keeps it, with its bytecode, between runs."""
    pins = re.findall(r"^(\S+)(==\S+)", PINS, re.M)
    wanted = ",".join(name if NEWEST else name + version for name, version in pins)
    run = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", sys.executable]
    return [*run, "--with", wanted, "python"]


def test_the_definitions_are_not_stale(tmp_path):
    script = ROOT / "scripts/api-definitions"

    def derive():
        subprocess.run([*python_command(), script, tmp_path], check=True)
        return {file.name: file.read_text() for file in tmp_path.glob("*.json")}

    committed = (ROOT / "drift_bot/dialects/definitions").glob("*.json")
    derived = remembered(derive, PINS, script.read_text(), sys.version)
    assert {file.name: file.read_text() for file in committed} == derived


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


def test_each_sdk_reads_our_replies():
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        done = subprocess.run([*python_command(), PROGRAMS / "clients.py", address])
        server.shutdown()
    assert done.returncode == 0


@pytest.fixture(scope="module")
def sdk():
    program = PROGRAMS / "schema_subsets.py"
    command = [*python_command(), program]
    return remembered(lambda: ask(command), PINS, program.read_text(), SCHEMAS)


def test_gemini(sdk):
    assert set(sdk["gemini keywords"]) == set(subset_of("gemini")["keywords"])


def test_anthropic(sdk):
    assert set(sdk["anthropic formats"]) == set(subset_of("anthropic")["formats"])
    transformed = sdk["transformed"]
    assert not any(is_refused(tool(schema, strict=True)) for schema in transformed.values())
    kept = {name for name, schema in transformed.items() if name in schema["properties"]["x"]}
    taken = {name for name, schema in SCHEMAS.items() if not is_refused(tool(schema, strict=True))}
    # The SDK moves these into the description. The docs allow the first, and refuse no annotation.
    assert taken == kept | {"pattern", "contentEncoding", "contentMediaType"}


def kept_by_openai(folder):
    pack = [need_program("npm"), "pack", "--silent", OPENAI]
    archive = subprocess.check_output(pack, cwd=folder, text=True).strip()
    with tarfile.open(folder / archive) as package:
        # These are a few of its thousands of files.
        needed = r"package/(lib|internal|core)/.*js$"
        wanted = (each for each in package if re.match(needed, each.name))
        package.extractall(folder, wanted, filter="data")
    return ask([need_program("node"), "-e", ASK_NODE], cwd=folder)


def test_openai(tmp_path):
    kept = set(remembered(lambda: kept_by_openai(tmp_path), OPENAI, ASK_NODE, SCHEMAS))
    taken = {name for name, each in SCHEMAS.items() if not is_refused(chat_tool(each, strict=True))}
    assert taken == kept | {"patternProperties"}  # the docs refuse it only for fine-tuned models
