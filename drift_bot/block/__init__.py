"""What every layer speaks of: tools, requests and findings. Pure functions only."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.block.edits import common_prefix_length, edits
from drift_bot.block.encoding import (
    Json,
    JsonObject,
    camel_case,
    compact,
    map_strings,
    pointer,
    sha256,
    strings,
    value_at,
)
from drift_bot.block.finding import (
    WORST_FIRST,
    Finding,
    Instability,
    InstabilityCause,
    TextEdit,
    VaryingPart,
    Verdict,
    all_rules,
    change_verb,
    display_json,
    shortened,
    worst,
    worst_first,
)
from drift_bot.block.model import (
    SYSTEM_KEYS,
    SYSTEM_ROLES,
    Block,
    BlockError,
    BlockTooLarge,
    Dialect,
    Form,
    PromptPart,
    Request,
    ScriptedCall,
    Span,
    Tool,
)
from drift_bot.block.text import Wording
