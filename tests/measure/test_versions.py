import pytest

from drift_bot.measure.versions import declared_version, moves, with_versions_of


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("run.sh", "exec uvx --from alpha==<v> alpha"),
        ("run.sh", "npx -y @scope/server-files@<v> ."),
        ("run.sh", "ALPHA_VERSION=<v>"),
        ("Makefile", "ALPHA_VERSION ?= <v>"),
        ("pins.txt", "Alpha[extra] == <v>  # why"),
        ("pins.txt", "alpha>=<v>"),
        ("ALPHA", "<v>"),
        (".mcp.json", '{"args": ["run", "-i", "ghcr.io/acme/server:<v>"]}'),
        ("imports.json", '{"zod": "^<v>"}'),
        ("stack.yaml", "  version: '<v>'"),
        ("fetch.sh", "curl -O https://example.invalid/alpha/v<v>.3/alpha"),
        ("server.py", '# dependencies = ["alpha>=<v>"]'),
        ("agent.py", 'Server(command="uvx", args=["mcp-server-git==<v>"])'),
        ("agent.py", 'SERVER_VERSION = "<v>"'),
        ("main.ts", 'import { z } from "npm:zod@<v>";'),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_moved_version_is_found_and_put_back_alone(path, shape, line_end):
    def text(version, rest):
        return line_end.join(["é first", shape.replace("<v>", version), rest, ""])

    old, new = text("1.2", "before"), text("1.10", "after")
    assert moves(path, old, new)
    assert with_versions_of(path, new, old) == text("1.2", "after")


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("tools.py", "if count==1: pass", "if count==2: pass"),
        ("tools.py", 'if d["n"] and x==1: pass', 'if d["n"] and x==2: pass'),
        ("tools.py", '"Keeps those with score >= 0.5."', '"Keeps those with score >= 0.7."'),
        ("tools.py", '__version__ = "1.2.0"', '__version__ = "1.3.0"'),
        ("tools.py", 'model="claude-opus-4@20250514"', 'model="claude-opus-4@20250805"'),
        ("tools.py", 'model="ollama/qwen:0.5b"', 'model="ollama/qwen:1.5b"'),
        ("tools.py", '"http://127.0.0.1:8000/v1"', '"http://127.0.0.1:9000/v1"'),
        ("tools.json", '{"maximum": 10, "default": 0.5}', '{"maximum": 20, "default": 0.7}'),
        ("prompt.txt", "Give at most 3 answers.", "Give at most 5 answers."),
        ("settings.yaml", "model: gpt-4.1", "model: gpt-5.1"),
        ("tools.json", '"Needs the API 1.2.0."', '"Needs the API 1.3.0."'),
        ("pyproject.toml", 'python_version = "3.11"', 'python_version = "3.12"'),
        ("tools.py", """'Such as "age > 18".'""", """'Such as "age > 21".'"""),
        ("tools.py", '["n == 1", "score > 0.5"]', '["n == 2", "score > 0.7"]'),
        (".env", "TEMPERATURE=0.2", "TEMPERATURE=0.7"),
        ("pyproject.toml", "line-length = 88", "line-length = 100"),
        ("README.md", "pip install alpha==1", "pip install alpha==2"),
        ("run.sh", "uvx alpha==1 --old", "uvx alpha==1 --new"),
    ],
)
def test_ordinary_edits_move_no_version(path, old, new):
    assert moves(path, old, new) == []


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("kit.py", '__version__ = "1.{}"'),
        ("kit.py", '__version__: Final[str] = "1.{}"'),
        ("kit.py", "VERSION = (1, {}, 0)"),
        ("kit.py", "version_info = (1, {})"),
        ("kit.ts", 'export const VERSION: string = "1.{}";'),
        ("package.json", '"version": "1.{}.0"'),
        ("VERSION", "1.{}\r\n"),
    ],
)
def test_a_packages_own_version_is_seen_to_move(path, shape):
    old, new = (declared_version(path, shape.format(minor)) for minor in (2, 3))
    assert old and new and old != new


def test_versions_that_cannot_be_paired_take_the_whole_file():
    old, new = "a@1 a@2", "a@3 b"
    assert with_versions_of("run.sh", new, old) == old
