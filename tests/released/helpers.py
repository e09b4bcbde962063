"""Running the command line in this process, and comparing its JSON with the released one's."""

import contextlib
import json
from pathlib import Path

from click.testing import CliRunner

from drift_bot.cli.main import cli

DATA = Path(__file__).parent / "data"


def stored(name):
    return json.loads((DATA / name).read_bytes())


def run(*arguments, cwd=DATA, env=None):
    with contextlib.chdir(cwd):
        return CliRunner().invoke(cli, list(map(str, arguments)), env=env, catch_exceptions=False)


def field_paths(value, prefix=""):
    """Every key in a JSON document, as a dotted path. Lists add nothing to the path."""
    paths = set()
    if isinstance(value, list):
        for item in value:
            paths |= field_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            paths |= {prefix + key} | field_paths(item, f"{prefix}{key}.")
    return paths


def lost_fields(result, name):
    """The fields that the stored output has and this run's output lacks."""
    return field_paths(stored(name)) - field_paths(json.loads(result.stdout))


def schema_paths(schema, definitions, prefix=""):
    """Like `field_paths`, for all that a schema declares. Type names may change, so none shows."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    paths = {f"{prefix.rstrip('.')}={value}" for value in schema.get("enum", [])}
    for inner in [*schema.get("anyOf", []), schema.get("items")]:
        if inner:
            paths |= schema_paths(inner, definitions, prefix)
    for key, inner in schema.get("properties", {}).items():
        paths |= {prefix + key} | schema_paths(inner, definitions, f"{prefix}{key}.")
    return paths


def command_line(command=cli, name="drift-bot"):
    """Each command, argument, flag and choice, as a user would type it."""
    found = {name}
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for position, argument in enumerate(arguments, 1):
        found.add(f"{name} ARGUMENT-{position}")
        if argument.nargs == -1:
            found.add(f"{name} ARGUMENT-{position}...")
    for option in command.params:
        if option in arguments:
            continue
        for flag in option.opts:
            usage = f"{name} {flag}" if option.is_flag else f"{name} {flag} VALUE"
            found.add(usage)
            if option.multiple:
                found.add(f"{usage}...")
            found |= {f"{name} {flag} {choice}" for choice in getattr(option.type, "choices", [])}
    if hasattr(command, "list_commands"):
        for child in command.list_commands(None):
            found |= command_line(command.get_command(None, child), f"{name} {child}")
    return found


def publish(pull, report_name, folder):
    """Publish a stored report as this pull request's. Returns the exit code and the outputs."""
    report = stored(f"reports/{report_name}.json")
    report["commits"] = {"base": pull.base, "head": pull.head, "pr_head": pull.head}
    (folder / "report.json").write_text(json.dumps(report))
    (folder / "event.json").write_text(json.dumps(pull.event()))
    (folder / "outputs").write_text("")
    repository = pull.repository
    env = repository.hub.env() | {
        "GITHUB_REPOSITORY": repository.name,
        "GITHUB_EVENT_NAME": "pull_request",
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_OUTPUT": str(folder / "outputs"),
        "GITHUB_RUN_ID": "42",
        "GITHUB_WORKFLOW_REF": f"{repository.name}/.github/workflows/check.yml@refs/pull/1/merge",
    }
    code = run("publish", "report.json", cwd=folder, env=env).exit_code
    lines = (folder / "outputs").read_text().splitlines()
    return code, dict(line.split("=", 1) for line in lines)


def marker_of(comment):
    first_line = comment.partition("\n")[0]
    return json.loads(first_line.removeprefix("<!-- drift-bot:check ").removesuffix(" -->"))
