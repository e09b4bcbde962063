"""Likely sources of tools in a Node project."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.git.revision import ancestors, join
from drift_bot.init.candidate import Candidate, Project, prompted

_MCP_SDK = re.compile(r"""["'](@modelcontextprotocol/(sdk/server|server)|fastmcp|mcp-framework)""")
_SERVES_STDIO = re.compile(r"""StdioServerTransport|serveStdio|transportType:\s*["']stdio""")
_AGENT_SDK = re.compile(
    r"""(from|require\()\s*["'](ai|openai|langchain|@(anthropic-ai|openai|langchain|mastra)/.*"""
    r"""|@google/genai|@aws-sdk/client-bedrock-runtime)["']"""
)
_PRINTS_JSON = re.compile(r"(console\.log|stdout\.write)\(\s*JSON\.stringify|DRIFT_BOT_OUT")
_SCHEMA = re.compile(r"input_schema|inputSchema|toJSONSchema|zodToJsonSchema")
_RUNS_A_FILE = re.compile(r"(node|tsx|ts-node)( --[\w=./-]+)* [\w./-]+( [\w=-]+)*")
_MOST_PROGRAMS = 3


def candidates(project: Project) -> list[Candidate]:
    texts = {file: project.text(file) for file in project.files}
    manifest = _manifest(project, project.folder)
    keys = {"build": build} if (build := _build(project)) else {}
    found = []
    if any(map(_MCP_SDK.search, texts.values())):
        servers = [file for file, text in texts.items() if _SERVES_STDIO.search(text)]
        flag = " --stdio" if any("--stdio" in texts[file] for file in servers) else ""
        if servers or "bin" in manifest:
            found += [
                Candidate("mcp", command + flag, keys)
                for command in _programs(project, manifest, servers)
            ]
    agents = [file for file, text in texts.items() if _AGENT_SDK.search(text) and "tools" in text]
    if agents:
        text = "\n".join(texts[file] for file in agents)
        asks = {
            "reads_input": bool(re.search(r"readline|process\.stdin", text)),
            "takes_argument": bool(re.search(r"process\.argv(\[2|\.slice\(2)", text)),
        }
        found += [
            Candidate("capture", prompted(command, **asks), keys)
            for command in _programs(project, manifest, agents)
        ]
    printers = [
        file for file, text in texts.items() if _PRINTS_JSON.search(text) and _SCHEMA.search(text)
    ]
    return found + [Candidate("command", _run(project, manifest, file), keys) for file in printers]


def _manifest(project: Project, folder: str) -> dict[str, Any]:
    return document(project.revision, join(folder, "package.json"))


def _programs(project: Project, manifest: dict[str, Any], sources: list[str]) -> list[str]:
    commands = [_run(project, manifest, file) for _, file in strings(manifest.get("bin"))]
    start = str(table(manifest, "scripts").get("start", ""))
    if _RUNS_A_FILE.fullmatch(start) and "--env-file" not in start:
        commands.append(start.replace(" ./", " "))
    commands += [_run(project, manifest, file) for file in sources]
    commands += [_run(project, manifest, file) for _, file in strings(manifest.get("main"))]
    return list(dict.fromkeys(commands))[:_MOST_PROGRAMS]


def _run(project: Project, manifest: dict[str, Any], file: str) -> str:
    file = posixpath.normpath(file)
    if not file.endswith("ts"):
        return f"node {shlex.quote(file)}"
    # tsconfig.json may hold comments, so it is not read as JSON.
    folders = dict(
        re.findall(
            r'(?m)(?:^|[{,])\s*"(outDir|rootDir)":\s*"([^"]+)"', project.text("tsconfig.json")
        )
    )
    if "outDir" in folders and "build" in table(manifest, "scripts"):
        source = posixpath.normpath(folders.get("rootDir", "src"))
        built = join(folders["outDir"], file.removeprefix(f"{source}/")[:-2] + "js")
        return f"node {shlex.quote(built)}"
    runner = next((name for name in ("tsx", "ts-node") if name in _needs(manifest)), "node")
    return f"{runner} {shlex.quote(file)}"


def _needs(manifest: dict[str, Any]) -> list[str]:
    return [*table(manifest, "dependencies"), *table(manifest, "devDependencies")]


def _build(project: Project) -> str:
    """The project's build, after the builds of the workspace packages that it needs."""
    lock = posixpath.basename(project.locks[0]) if project.locks else ""
    tool = next((name for name in ("pnpm", "yarn") if lock.startswith(name)), "npm")
    members = {
        str(_manifest(project, folder).get("name")): folder
        for root in ancestors(project.folder)
        for folder in node_manifest.members(project.revision, root)
    }
    return " && ".join(
        f"{tool} run build"
        if folder == project.folder
        else f"(cd {shlex.quote(project.relative(folder))} && {tool} run build)"
        for folder in _build_order(project, project.folder, members, set())
        if "build" in table(_manifest(project, folder), "scripts")
    )


def _build_order(
    project: Project, folder: str, members: dict[str, str], seen: set[str]
) -> Iterator[str]:
    seen.add(folder)
    for name in _needs(_manifest(project, folder)):
        if name in members and members[name] not in seen:
            yield from _build_order(project, members[name], members, seen)
    yield folder
