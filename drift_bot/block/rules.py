"""Every rule that a finding can have. An id is also the rule's anchor in docs/verdicts.md."""

from typing import NamedTuple

_CLAUDE_TOOLS = "https://platform.claude.com/docs/en/agents-and-tools/tool-use/define-tools"
_CLAUDE_STRICT = (
    "https://platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules"
)
_OPENAI_STRICT = "https://developers.openai.com/api/docs/guides/structured-outputs"
_OPENAI_SDK = "openai 3.76.1, FunctionDefinition"
_ANTHROPIC_SDK = "anthropic 2.25.0, ToolParam"
_GEMINI_SDK = "google-genai 3.12.0, FunctionDeclaration and Tool"
_BEDROCK_SDK = "botocore 1.45.8, bedrock-runtime ToolSpecification"
_JSON_SCHEMA = "JSON Schema 2020-12"
_MCP = "Model Context Protocol, tool names"


class Rule(NamedTuple):
    id: str
    summary: str
    sources: tuple[str, ...] = ()
    """Where a provider's rule is stated."""


_CATALOGUE = (
    Rule("head-fails", "Head does not install, build or start."),
    Rule("no-tools", "Head lists no tools."),
    Rule(
        "root-not-object",
        "The input schema's root is not an object.",
        (_ANTHROPIC_SDK, _BEDROCK_SDK, _GEMINI_SDK, _OPENAI_STRICT),
    ),
    Rule(
        "root-union",
        "The input schema's root is a union or an intersection.",
        (_OPENAI_STRICT, "https://github.com/anthropics/claude-code/issues/5319"),
    ),
    Rule("dangling-ref", "A $ref leads nowhere.", (_JSON_SCHEMA,)),
    Rule("invalid-schema", "A keyword has a value that it may not have.", (_JSON_SCHEMA,)),
    Rule("duplicate-name", "Two tools have one name.", (_MCP,)),
    Rule(
        "illegal-name",
        "A tool's name has illegal characters or length.",
        (_CLAUDE_TOOLS, _OPENAI_SDK, _GEMINI_SDK, _BEDROCK_SDK, _MCP),
    ),
    Rule(
        "strict-open-object", "A strict tool has an open object.", (_OPENAI_STRICT, _CLAUDE_STRICT)
    ),
    Rule("strict-optional", "A strict tool has an optional key.", (_OPENAI_STRICT,)),
    Rule(
        "strict-keyword",
        "A strict tool has an unsupported keyword.",
        (_OPENAI_STRICT, _CLAUDE_STRICT),
    ),
    Rule(
        "over-limit",
        "A count or size is past a provider's limit.",
        (_OPENAI_STRICT, _CLAUDE_STRICT, _GEMINI_SDK),
    ),
    Rule("narrowed", "A call that base accepts is rejected."),
    Rule("parameter-removed", "A parameter is gone."),
    Rule("tool-removed", "A tool is gone."),
    Rule("unstable", "Head differs from itself between processes, and base did not."),
    Rule("widened", "More values are accepted."),
    Rule("parameter-added", "A parameter is new."),
    Rule("tool-added", "A tool is new."),
    Rule("default-changed", "A default came, went or changed."),
    Rule("format-changed", "A format or content encoding came, went or changed."),
    Rule("flag-changed", "A flag of a tool or parameter came, went or changed."),
    Rule("dialect-changed", "A tool is written for another API."),
    Rule("undecided", "A change could be shown neither harmless nor narrowing."),
    Rule("marker-lost", "The last cache marker is gone."),
    Rule("system-prompt", "The captured system prompt changed."),
    Rule("output-schema", "The captured output schema changed."),
    Rule("model-changed", "The captured model changed."),
    Rule("target-removed", "Head no longer has the target."),
    Rule("text-lost", "A description says less than it did."),
    Rule("wording", "A description changed."),
    Rule("title", "A title came, went or changed."),
    Rule("examples", "Examples or comments changed."),
    Rule("respelled", "The same meaning is written another way."),
    Rule("key-order", "Keys are in another order."),
    Rule("tool-order", "Tools are in another order."),
    Rule("target-new", "Base has no block for the target, so nothing was compared."),
    Rule("strict-look-around", "A strict tool has a pattern that looks around.", (_CLAUDE_STRICT,)),
    Rule("rule-mended", "Head mends a provider rule that base broke."),
    Rule("unstable-base", "Base already differed from itself between processes."),
    Rule("instability-cured", "Base differed from itself, and head does not."),
    Rule("marker-moved", "Cache markers came, moved or changed."),
    Rule("mcp-field", "An MCP field that hosts do not forward changed."),
    Rule("request-key-order", "The request's top-level keys are in another order."),
)
RULES = {rule.id: rule for rule in _CATALOGUE}
