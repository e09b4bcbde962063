"""GitHub's own OpenAPI description, as the referee of the loopback GitHub."""

import json
import os
import re
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
from jsonschema import validators
from openapi_schema_validator import OAS30Validator

from tests.support.optional import need_program

DOWNLOADS = platformdirs.user_cache_path("drift-bot-tests")
# As it is before any test takes the registries' certificates out of it.
DOWNLOAD_ENVIRONMENT = dict(os.environ)
_VERSION = "24.0.0"
_IDS = re.compile(r"[0-9a-f]{16,}|\d{2,}")
_VALID = set()
_REQUIRED_BLANKS = {}  # by the id of a schema, which lives as long as the description
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def description():
    saved = DOWNLOADS / f"github-openapi-{_VERSION}.json"
    if not saved.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
            pack = [need_program("npm"), "pack", "--ignore-scripts", f"@octokit/openapi@{_VERSION}"]
            subprocess.run([*pack, "--silent"], cwd=scratch, env=DOWNLOAD_ENVIRONMENT, check=True)
            with tarfile.open(next(Path(scratch).glob("*.tgz"))) as package:
                data = package.extractfile("package/generated/api.github.com.json").read()
            (Path(scratch) / "new").write_bytes(data)
            (Path(scratch) / "new").replace(saved)
    return json.loads(saved.read_bytes())


def check_request(method, template, query, body):
    operation = description()["paths"][template][method.lower()]
    declared = {p["name"]: p for p in map(_resolve, operation.get("parameters", []))}
    for name, value in query.items():
        assert declared.get(name, {}).get("in") == "query", f"{template} takes no ?{name}"
        schema = declared[name]["schema"]
        _validate(int(value) if schema.get("type") == "integer" else value, schema)
    expected = operation.get("requestBody", {})
    if body is not None or expected.get("required"):
        _validate(body, expected["content"]["application/json"]["schema"])


def checked_reply(method, template, status, reply):
    """The reply with every required field that it lacks filled in, once it has been validated."""
    response = _resolve(description()["paths"][template][method.lower()]["responses"][str(status)])
    if "content" not in response:
        assert reply is None, f"{template} has no body with {status}"
        return None
    schema = response["content"]["application/json"]["schema"]
    _validate(reply, schema, complete=True)
    return _complete(reply, schema)


def _validate(value, schema, complete=False):
    """Validating is slow, so values that differ only in their ids, commits and times share one."""
    key = id(schema), _IDS.sub("0", json.dumps(value))
    if key not in _VALID:
        validator = _Validator({**schema, "components": description()["components"]})
        validator.validate(_complete(value, schema) if complete else value)
        _VALID.add(key)


def _follow_once(validator, reference, value, schema):
    """Most of a new reply, such as its repository and users, has been found valid before."""
    key = reference, json.dumps(value)
    if key not in _VALID:
        errors = list(OAS30Validator.VALIDATORS["$ref"](validator, reference, value, schema))
        if not errors:
            _VALID.add(key)
        yield from errors


_Validator = validators.extend(OAS30Validator, {"$ref": _follow_once})


def _resolve(node):
    while "$ref" in node:
        _, section, kind, name = node["$ref"].split("/")
        node = description()[section][kind][name]
    return node


def _complete(value, schema):
    schema = _resolve(schema)
    if isinstance(value, list):
        options = map(_resolve, schema.get("oneOf", [schema]))
        items = next(option["items"] for option in options if "items" in option)
        return [_complete(item, items) for item in value]
    if not isinstance(value, dict):
        return value
    if options := schema.get("oneOf") or schema.get("anyOf"):
        fitting = (option for option in options if _fits(value, _properties(option)))
        return _complete(value, next(fitting))
    properties = _properties(schema)
    assert value.keys() <= properties.keys(), f"GitHub has no {value.keys() - properties.keys()}"
    given = {name: _complete(item, properties[name]) for name, item in value.items()}
    return _required_blanks(schema) | given


def _required_blanks(schema):
    if id(schema) not in _REQUIRED_BLANKS:
        properties = _properties(schema)
        undescribed = {"nullable": True}  # the description requires a few fields that it lacks
        required = schema.get("required", [])
        blanks = {key: _blank(properties.get(key, undescribed)) for key in required}
        _REQUIRED_BLANKS[id(schema)] = blanks
    return _REQUIRED_BLANKS[id(schema)]


def _properties(schema):
    schema = _resolve(schema)
    inherited = [pair for part in schema.get("allOf", []) for pair in _properties(part).items()]
    return dict(inherited) | schema.get("properties", {})


def _fits(value, properties):
    kinds = _resolve(properties.get("type", {})).get("enum")
    return value.keys() <= properties.keys() and (not kinds or value.get("type", kinds[0]) in kinds)


def _blank(schema):
    schema = _resolve(schema)
    if "enum" in schema:
        return schema["enum"][0]
    if options := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
        return _blank(options[0])
    if schema.get("nullable"):
        return None
    if schema.get("format") == "date-time":
        return "2020-01-01T00:00:00Z"
    return _BLANKS[schema["type"]] if schema.get("type") in _BLANKS else _complete({}, schema)
