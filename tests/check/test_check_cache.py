"""The cache makes runs quicker, and never changes an answer."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest

from drift_bot.core.cache import Cache
from drift_bot.core.config.selection import Selection
from drift_bot.measure import stored
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.workbench import workbench
from tests.support.kit import (
    BREAKING,
    CONFIG,
    COSMETIC,
    HARMLESS,
    MAKER,
    TOOLS,
    KitRepo,
    package_index,
)
from tests.support.repos import LAST_COMMIT
from tests.support.wheels import wheel

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def clock():
    """It stands still, since midnight changes what a cached render is trusted with."""
    with mock.patch("drift_bot.measure.workbench.datetime") as stopped:
        stopped.now.return_value = datetime.now(UTC)
        yield stopped.now


@pytest.fixture
def repo(tmp_path):
    repo = KitRepo(tmp_path)
    repo.bump(COSMETIC)
    return repo


def entries():
    return list(Path(os.environ["DRIFT_BOT_CACHE"]).glob("*/*"))


def answer(target):
    return target["verdict"], target["base"]["fingerprint"], target["head"]["fingerprint"]


def is_cached(repo, ref, keys=None, cache=True):
    with workbench(repo.path, cache=cache) as bench:
        [plan] = plan_all(*config_at(bench.repository, ref, Selection(keys=keys or {}))).values()
        return stored.recall(bench, plan) is not None


def test_a_base_is_reused_only_under_the_same_conditions(repo):
    cache = Cache(Path(os.environ["DRIFT_BOT_CACHE"]))
    first, names = repo.check().target, cache.names()
    again = repo.check().target
    assert (first["base"]["cached"], again["base"]["cached"]) == (False, True)
    assert answer(again) == answer(first)
    assert cache.names() == names != frozenset()

    assert is_cached(repo, "HEAD~1")
    assert not is_cached(repo, "HEAD~1", keys={"env": {"A": "1"}})
    assert not is_cached(repo, "HEAD~1", cache=False)
    with mock.patch.dict(os.environ, UV_INDEX_STRATEGY="first-index"):
        assert not is_cached(repo, "HEAD~1")

    repo.bump(BREAKING)
    assert repo.check().target["base"]["cached"], "a head becomes the next change's base"


def test_a_cached_side_holds_while_every_file_that_it_read_is_the_same(tmp_path):
    files = {
        "drift-bot.toml": f'{CONFIG}path = "agent"\n',
        "agent/tools.py": "import kit\nTOOLS = [kit.tool('t', open('../words').read())]",
        "words": "Old.",
        "agent/notes.md": "Old.",
    }
    repo = KitRepo(tmp_path, files)
    base = repo.commit(repo.pins("agent/requirements.txt", kit="1.0"))
    assert repo.run("render").code == 0
    for change, cached in [
        ({"agent/notes.md": "News."}, True),
        ({"words": "New."}, False),
        ({"words": None}, False),
        ({"elsewhere/added": ""}, False),
    ]:
        repo.git("reset", "--hard", base)
        assert is_cached(repo, repo.commit(change)) == cached, change


def test_an_earlier_days_base_serves_only_to_show_that_nothing_changed(tmp_path, clock):
    repo = KitRepo(tmp_path)
    base = repo.git("rev-parse", "HEAD")
    assert repo.run("render").code == 0
    clock.return_value += timedelta(days=2)
    for version, cached in [(HARMLESS, True), (COSMETIC, False)]:
        repo.bump(version)
        assert repo.check("--no-blame", "--base", base).target["base"]["cached"] == cached


def test_an_instability_that_base_had_is_not_the_updates_fault_and_is_kept(tmp_path):
    stamped = "import kit, time\nTOOLS = [kit.tool('search', f'Made at {time.time_ns()}.')]"
    repo = KitRepo(tmp_path, {"tools.py": stamped})
    repo.bump(HARMLESS)
    for cached in (False, True):
        target = repo.check().target
        found = target["verdict"], target["head"]["stable"], target["base"]["cached"]
        assert found == ("clean", False, cached)
        assert [finding["rule"] for finding in target["findings"]] == ["unstable-base"]


def test_an_order_that_varied_unseen_in_a_cached_base_still_counts_as_cured(tmp_path):
    source = """
import kit, os
varies = kit.__version__ == "1.0" and os.environ["PYTHONHASHSEED"] != "0"
order = "ba" if varies or kit.__version__ == "1.1.1" else "ab"
TOOLS = [kit.tool(name, "Find things.") for name in order]
"""
    repo = KitRepo(tmp_path, {"tools.py": source})
    base = repo.git("rev-parse", "HEAD")
    wheel(repo.wheels, "kit", "1.1.1", "EXTRA = {}" + MAKER)
    for version, fix in [(HARMLESS, None), ("1.1.1", "cures-instability")]:
        repo.bump(version)
        assert repo.check("--base", base).target["fix"] == fix


def test_a_build_that_writes_into_its_packages_alters_no_other_tree(tmp_path):
    patch = "echo 'EXTRA = dict(title=1)' >> $(python -c 'import kit; print(kit.__file__)')"
    repo = KitRepo(tmp_path)
    assert '"title"' in repo.run("render", "--build", patch, "--format", "json").stdout
    assert '"title"' not in repo.run("render", "--format", "json").stdout


def test_no_package_is_blamed_for_what_a_server_says_since_base_was_cached(tmp_path):
    with package_index(tmp_path) as url:
        text = f"urllib.request.urlopen('{url}/words').read().decode()"
        tools = f"import kit, urllib.request\nTOOLS = [kit.tool('t', {text})]"
        config = f'{CONFIG}network = ["{url.split("/")[2]}"]'
        repo = KitRepo(tmp_path, {"tools.py": tools, "drift-bot.toml": config})
        repo.bump(HARMLESS)
        for words in ("Old.", "New."):
            (tmp_path / "words").write_text(words)
            assert repo.check().target["verdict"] == "clean"


def test_two_runs_at_once_and_a_damaged_cache_give_one_answer(repo):
    with ThreadPoolExecutor() as pool:
        targets = list(pool.map(lambda _: repo.run(*LAST_COMMIT).target, range(2)))
    assert entries()
    for entry in entries():  # so that it is still JSON, and what it holds is not
        entry.write_bytes(entry.read_bytes().replace(b'"document":"[', b'"document":"{'))
    targets.append(repo.check().target)
    assert not targets[-1]["base"]["cached"]
    assert len({answer(target) for target in targets}) == 1


def test_a_cache_that_cannot_be_written_is_an_empty_one(repo):
    blocked = {"DRIFT_BOT_CACHE": str(repo.path / "tools.py")}
    assert repo.check(env=blocked).target["verdict"] == "cosmetic"


def test_no_cache_writes_nothing_and_clean_removes_only_ours(repo):
    repo.check("--no-cache")
    assert not entries()
    repo.run("render")
    assert entries()
    mine = Path(os.environ["DRIFT_BOT_CACHE"], "mine.txt")
    mine.write_text(TOOLS)
    assert "of 1024 MB" in repo.run("cache", "info").stdout
    assert (repo.run("cache", "clean").code, entries(), mine.exists()) == (0, [], True)


def test_trimming_drops_the_least_recently_used(tmp_path):
    cache = Cache(tmp_path)
    for age, name in enumerate(("new", "old", "oldest")):
        cache.write(name, b"x" * 10)
        os.utime(cache.find(name), (1000 - age, 1000 - age))
    cache.read("oldest")
    cache.trim(limit=cache.size() - 1)
    assert [bool(cache.find(name)) for name in ("new", "old", "oldest")] == [True, False, True]


def test_trimming_keeps_renders_ahead_of_newer_entries(tmp_path):
    cache = Cache(tmp_path)
    for name in ("render-a", "bytecode-a"):
        cache.write(name, b"x" * 10)
    os.utime(cache.find("render-a"), (1000, 1000))
    cache.trim(limit=cache.size() - 1)
    assert cache.names() == {"render-a"}
