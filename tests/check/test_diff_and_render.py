import hashlib
import json

import pytest

from tests.released.project import static_project
from tests.support.cli import drift_bot
from tests.support.repos import CORPUS, Repo, expected

CASE = "pydantic-2.12-decimal-pattern"
OLD, NEW = (CORPUS / CASE / f"{side}.json" for side in ("base", "head"))


@pytest.mark.parametrize(
    "save",
    [
        lambda tools: json.dumps(tools, indent=4).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda tools: json.dumps(tools, ensure_ascii=False).encode("utf-16"),
        lambda tools: json.dumps({"tools": tools}).encode(),
    ],
    ids=["pretty with a byte-order mark", "PowerShell", "wrapped"],
)
def test_diff_reads_files_as_people_save_them(tmp_path, save):
    saved = tmp_path / "new tööls.json"
    saved.write_bytes(save(json.loads(NEW.read_bytes())))
    ran = drift_bot(
        "diff", OLD, saved, "--format", "json", "--model", "anthropic:claude-opus-5", cwd=tmp_path
    )
    assert (ran.code, ran.target["divergence"]["offset"]) == (1, expected(CASE)["offset"])
    assert ran.target["head"]["fingerprint"] == expected(CASE)["fingerprints"][1]
    assert ran.target["impact"]["per_miss_usd"] > 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[{"name": "a"},]', "line 1, column"),
        (b"", "line 1, column 1"),
        ('["é"]'.encode("cp1252"), "Save it as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"a": 1}', "array of tools"),
        (None, "No such file"),
    ],
    ids=["comma", "empty", "cp1252", "deep", "other JSON", "missing"],
)
def test_diff_refuses_bad_files_by_name(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    ran = drift_bot("diff", OLD, "bad.json", cwd=tmp_path)
    assert (ran.code, ran.stdout) == (2, "")
    assert ran.stderr.startswith("drift-bot: bad.json: ")
    assert message in ran.stderr


def test_render_gives_the_bytes_that_it_fingerprints(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(static_project())
    raw = repo.run("render", "--raw").stdout
    target = repo.run("render", "--format", "json").target
    assert target["fingerprint"] == hashlib.sha256(raw.encode()).hexdigest()
    [span] = target["offset_map"]
    assert json.loads(raw.encode()[span["start"] : span["end"]]) == target["block"][0]
    for view in ("text", "markdown"):
        assert target["fingerprint"] in repo.run("render", "--format", view).stdout


def test_the_canonical_block_absorbs_a_generated_title(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(static_project())
    repo.commit(static_project(title="Query"))
    before, after = (
        repo.run("render", "--canonical", "--raw", "--ref", ref) for ref in ("HEAD~1", "HEAD")
    )
    assert before.stdout == after.stdout != repo.run("render", "--raw").stdout
