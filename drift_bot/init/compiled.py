"""MCP servers in Go and Rust, which are built and then run on stdio."""

import re
import shlex

from drift_bot.ecosystems.documents import array, dig, document
from drift_bot.git.revision import parent
from drift_bot.init.candidate import (
    Candidate,
    Definition,
    Survey,
    is_chore,
    is_chore_file,
    is_entry_name,
)
from drift_bot.init.project import Project

_GO_SDK = re.compile(r"mark3labs/mcp-go|modelcontextprotocol/go-sdk|metoro-io/mcp-golang")
_GO_STDIO = re.compile(r"ServeStdio|StdioTransport|NewStdioServer")
_RUST_SDK = re.compile(r"\b(rmcp|rust-mcp-sdk)\b")


def fetches_packages(build: str) -> bool:
    """Go and Cargo install as they compile, so such a build keeps the network."""
    return bool(re.fullmatch(r"(go|cargo) build [^;&|`$\n]*", build))


def survey_go(project: Project) -> Survey:
    texts = {file: project.text(file) for file in project.files}
    servers = [file for file, text in texts.items() if _GO_STDIO.search(text)]
    if not servers or not _GO_SDK.search(project.text("go.mod")):
        return Survey()
    server = Definition("server", project.text("go.mod").split()[1], servers[0])
    mains = [file for file, text in texts.items() if re.search(r"(?m)^func main\(\)", text)]
    found = []
    for file in sorted(mains, key=lambda file: file not in servers):
        if not is_chore_file(file) and (
            file in servers or is_entry_name(parent(file)) or "/" not in file
        ):
            package = "." if parent(file) == "." else shlex.quote(f"./{parent(file)}")
            subcommand = " stdio" if re.search(r'Use:\s*"stdio"', texts[file]) else ""
            keys = {"build": f"go build -o .server {package}", "mcp": f"./.server{subcommand}"}
            found.append(Candidate("server", keys, frozenset([server])))
    return Survey(found, [server])


def survey_rust(project: Project) -> Survey:
    manifest = document(project.revision, project.path("Cargo.toml"))
    servers = [
        file
        for file in project.files
        if re.search(r"stdio\(\)|Stdio\w*Transport", project.text(file))
    ]
    if not servers or not _RUST_SDK.search(project.text("Cargo.toml")):
        return Survey()
    names = [dig(program, "name") for program in array(manifest, "bin")]
    if not names and project.has("src/main.rs"):
        names = [dig(manifest, "package", "name")]
    server = Definition("server", str(dig(manifest, "package", "name")), servers[0])
    found = []
    for name in map(str, names):
        if not is_chore(name):
            build = f"cargo build --locked --target-dir target --bin {shlex.quote(name)}"
            keys = {"build": build, "mcp": shlex.quote(f"target/debug/{name}")}
            found.append(Candidate("server", keys, frozenset([server])))
    return Survey(found, [server])
