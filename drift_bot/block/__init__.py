"""What every layer speaks of: tools, requests and findings. Pure functions only."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.block.edits import TextEdit, common_prefix_length, edits
from drift_bot.block.encoding import (
    Json,
    camel_case,
    compact,
    map_strings,
    pointer,
    sha256,
    strings,
)
from drift_bot.block.finding import (
    Finding,
    all_rules,
    change_verb,
    display_json,
    shortened,
    worst_first,
)
from drift_bot.block.form import Form, PromptPart
from drift_bot.block.instability import Instability, InstabilityCause, VaryingPart
from drift_bot.block.model import Block, BlockError, BlockTooLarge, Dialect, Span, Tool
from drift_bot.block.request import SYSTEM_KEYS, SYSTEM_ROLES, Request, ScriptedCall, value_at
from drift_bot.block.verdict import WORST_FIRST, Verdict, worst
from drift_bot.block.wording import Wording
