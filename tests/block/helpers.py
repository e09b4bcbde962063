"""Short ways to write tools and to compare them."""

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from drift_bot.conversation import compare_tools
from drift_bot.dialects import parse_block

STRING = {"type": "string"}
INTEGER = {"type": "integer"}
NULL = {"type": "null"}
DRAFT_07 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def obj(*required, **properties):
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def closed(schema):
    return schema | {"additionalProperties": False}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def tool(schema=None, name="t", **fields):
    return {"name": name, "input_schema": obj(x=STRING) if schema is None else schema, **fields}


def chat_tool(schema, name="t", **fields):
    return {"type": "function", "function": {"name": name, "parameters": schema, **fields}}


def compared(old, new, model=None):
    return compare_tools(parse_block(old), parse_block(new), model)


def rules(comparison):
    return [finding.rule for finding in comparison.findings]


def valid(schema, value):
    return validator_for(schema, default=Draft202012Validator)(schema).is_valid(value)


def compared_schemas(old, new):
    """Also holds every witness to jsonschema's reading of the schemas as they were written."""
    comparison = compared([tool(old)], [tool(new)])
    for finding in comparison.findings:
        assert (finding.witness is not None) == (finding.rule == "narrowed"), finding
        assert finding.message.startswith(f"{finding.parameter}: ") or finding.parameter is None
        if finding.witness is not None:
            assert valid(old, finding.witness), (old, finding)
            assert not valid(new, finding.witness), (new, finding)
    return comparison


def compared_parameters(old, new):
    return compared_schemas(obj("x", x=old), obj("x", x=new))
