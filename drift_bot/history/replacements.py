"""`[history.replacements]`: the fields that took an old field's place."""

from collections.abc import Mapping

from drift_bot.core.config.cost import FieldNames, History
from drift_bot.history.fields import ToolFields

Replacements = dict[str, tuple[str, ...]]


def replacements_in(settings: History, tool: str, fields: ToolFields) -> Replacements:
    """A bare field applies to each tool that declares one of its replacements."""
    found = {
        old: _several(new)
        for old, new in settings.replacements.items()
        if not isinstance(new, dict) and any(fields.declares(n, "new") for n in _several(new))
    }
    if isinstance(own := settings.replacements.get(tool), dict):
        found |= {old: _several(new) for old, new in own.items()}
    return found


def mistake_in(settings: History, tools: Mapping[str, ToolFields], *, has_old: bool) -> str | None:
    """A mistyped name would match no call, and so read as a migration that is over."""
    for key, value in settings.replacements.items():
        if isinstance(value, dict) and key not in tools:
            return f'no new tool is named {key}. Put a dotted field in quotes: "a.b" = ["c"].'
        scope = [tools[key]] if isinstance(value, dict) else list(tools.values())
        for old, new in (value if isinstance(value, dict) else {key: value}).items():
            if not _several(new):
                return f"{old} has no replacement. Name one, or leave it out."
            for name in _several(new):
                if not any(fields.declares(name, "new") for fields in scope):
                    return f"the new tools have no field {name}. Check its spelling."
            known = any(f.declares(old, "old") or f.declares(old, "new") for f in scope)
            if has_old and not known:
                return f"neither the old nor the new tools have a field {old}. Check its spelling."
    return None


def _several(names: FieldNames) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
