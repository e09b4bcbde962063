"""Remote MCP servers. Both sides would ask the same one, so `check` does not ask at all."""

from dataclasses import replace

import msgspec

from drift_bot.core.config.keys import RENDER_FIELDS
from drift_bot.core.errors import InputError
from drift_bot.core.mcp_config import ServerEntry, read_servers
from drift_bot.git.revision import join
from drift_bot.measure.workbench import Plan


def split_off_remote(base: Plan, head: Plan) -> tuple[list[str], tuple[Plan, Plan] | None]:
    """The labels of the servers that both sides share, and both plans for the rest, if any."""
    asked_alike = all(
        getattr(base.target, field) == getattr(head.target, field) for field in RENDER_FIELDS
    )
    if head.target.remote_url and asked_alike:
        return [""], None
    old, new = _servers(base), _servers(head)
    shared = [
        name for name, one in new.items() if one.url and not one.command and old.get(name) == one
    ]
    old_rest, new_rest = (tuple(name for name in side if name not in shared) for side in (old, new))
    if not (shared and asked_alike) or bool(old_rest) != bool(new_rest):
        return [], (base, head)  # an empty `servers` would mean all of them
    return shared, (_only(base, old_rest), _only(head, new_rest)) if new_rest else None


def _servers(plan: Plan) -> dict[str, ServerEntry]:
    key, file = plan.target.source
    if key != "mcp-config":
        return {}
    try:
        servers = read_servers(plan.revision.read(join(plan.target.folder, file)) or b"", file)
    except InputError:  # the render reports it, as that side's failure
        return {}
    chosen = plan.target.servers or servers
    return {name: servers[name] for name in chosen} if servers.keys() >= set(chosen) else {}


def _only(plan: Plan, servers: tuple[str, ...]) -> Plan:
    return replace(plan, target=msgspec.structs.replace(plan.target, servers=servers))
