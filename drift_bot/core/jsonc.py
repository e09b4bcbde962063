"""JSON with comments and trailing commas, as editors' settings files allow."""

import json
import re
from typing import Any

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")


def loads(text: str) -> Any:
    """Raises ValueError, with the line and column that the text itself has."""
    return json.loads(_TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text)))


def _blanked(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])
