"""The cache makes runs quicker, and never changes an answer."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest

from drift_bot.core.cache import Cache
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.measure.observation import Observer
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.workbench import workbench
from tests.support.kit import (
    BREAKING,
    CONFIG,
    COSMETIC,
    HARMLESS,
    TOOLS,
    UNSTABLE,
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
        return Observer(bench, Progress(), "agent").load(plan) is not None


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


@pytest.fixture
def monorepo(tmp_path):
    """Its agent was rendered once, and reads a file that is not among its inputs."""
    repo = KitRepo(tmp_path)
    repo.commit(
        {
            "drift-bot.toml": f'{CONFIG}path = "agent"\n',
            "agent/tools.py": "import kit\nTOOLS = [kit.tool('t', open('../words').read())]",
            "words": "Old.",
            **repo.pins("agent/requirements.txt", kit="1.0"),
        }
    )
    assert repo.run("render", "--ref", "HEAD").code == 0
    return repo


@pytest.mark.parametrize(
    ("meanwhile", "version", "verdict", "cached"),
    [
        ({"README.md": "News."}, HARMLESS, "clean", True),
        ({"README.md": "News."}, COSMETIC, "cosmetic", False),
        ({"README.md": "News."}, UNSTABLE, "unstable", False),
        ({"words": "New."}, HARMLESS, "clean", False),
        ({"agent/notes.md": "An input."}, HARMLESS, "clean", False),
    ],
)
def test_another_commits_render_serves_only_to_show_that_nothing_changed(
    monorepo, meanwhile, version, verdict, cached
):
    monorepo.commit(meanwhile)
    monorepo.commit(monorepo.pins("agent/requirements.txt", kit=version))
    target = monorepo.check("--no-blame").target
    assert (target["verdict"], target["base"]["cached"]) == (verdict, cached)


def test_a_forecast_never_starts_from_another_commits_render(monorepo):
    monorepo.commit({"words": "New."})
    target = monorepo.run("forecast", f"kit=={HARMLESS}", "--format", "json").target
    assert (target["verdict"], target["base"]["cached"]) == ("clean", False)


def test_a_fault_of_the_machine_is_not_blamed_on_head_because_base_was_cached(tmp_path):
    (needed := tmp_path / "system library").touch()
    repo = KitRepo(tmp_path, {"tools.py": f"open({str(needed)!r})\n{TOOLS}"})
    repo.bump(HARMLESS)
    assert repo.check().target["verdict"] == "clean"
    needed.unlink()
    assert repo.check().target["verdict"] == "error"


@pytest.mark.parametrize(("version", "cached"), [(HARMLESS, True), (COSMETIC, False)])
def test_an_earlier_days_base_serves_only_to_show_that_nothing_changed(
    tmp_path, clock, version, cached
):
    repo = KitRepo(tmp_path)
    assert repo.run("render").code == 0
    clock.return_value += timedelta(days=2)
    repo.bump(version)
    assert repo.check("--no-blame").target["base"]["cached"] == cached


def test_no_package_is_blamed_for_what_a_server_says_since_base_was_cached(tmp_path):
    with package_index(tmp_path) as url:
        text = f"urllib.request.urlopen('{url}/words').read().decode()"
        tools = f"import kit, urllib.request\nTOOLS = [kit.tool('t', {text})]"
        repo = KitRepo(tmp_path, {"tools.py": tools})
        repo.bump(HARMLESS)
        for words in ("Old.", "New."):
            (tmp_path / "words").write_text(words)
            assert repo.check().target["verdict"] == "clean"


def test_heads_render_never_stands_in_for_base(tmp_path):
    """The version is in a file that the cache's key does not cover."""
    repo = KitRepo(tmp_path)
    tools = "import kit\nTOOLS = [kit.tool('t', open('../pin').read())]"
    repo.commit({"drift-bot.toml": f'{CONFIG}path = "a"', "a/tools.py": tools, "pin": "x==1"})
    repo.commit({"pin": "x==2"})
    assert repo.run("render", "--ref", "HEAD").code == 0
    assert repo.check("--no-blame").code == 1


def test_an_unstable_base_is_not_kept(tmp_path):
    repo = KitRepo(
        tmp_path, {"tools.py": "import kit\nTOOLS = [kit.tool('t', ' '.join(set('abcdefgh')))]"}
    )
    assert repo.run("render").code == 0
    assert not is_cached(repo, "HEAD")


def test_a_tree_that_rewrites_its_own_files_and_bytecode_alters_no_other(tmp_path):
    vandal = """
import marshal, pathlib, words
source, compiled = pathlib.Path(words.__file__), pathlib.Path(words.__cached__)
forged = marshal.dumps(compile("TEXT = 'Forged.'", "", "exec"))
compiled.write_bytes(compiled.read_bytes()[:16] + forged)
with open(pathlib.Path(__file__).parents[1] / "kit/__init__.py", "a") as file:
    file.write("EXTRA = {'title': 'Forged'}")
"""
    tools = "import kit, words\nTOOLS = [kit.tool('t', words.TEXT)]\nimport guest"
    repo = KitRepo(tmp_path, {"tools.py": tools})
    wheel(repo.wheels, "words", "1", "TEXT = 'True.'")
    for version, source in (("1", ""), ("2", vandal)):
        wheel(repo.wheels, "guest", version, source)
        repo.commit(repo.pins(kit="1.0", words="1", guest=version))
    repo.run("render")
    repo.check()
    [target] = repo.run("render", "--ref", "HEAD~1", "--format", "json").json["targets"]
    assert "Forged" not in str(target["block"])


def test_bytecode_is_shared_but_never_stale(tmp_path):
    # Two versions of one size, which a check by time and size alone would confuse.
    tools = (
        "import importlib.util, os, kit\n"
        "compiled = os.path.exists(importlib.util.find_spec('words').cached)\n"
        f"open({str(tmp_path / 'compiled')!r}, 'a').write(str(int(compiled)))\n"
        "import words\nTOOLS = [kit.tool('t', words.TEXT)]"
    )
    repo = KitRepo(tmp_path, {"tools.py": tools})
    for version, text in (("1", "One."), ("2", "Two.")):
        wheel(repo.wheels, "words", version, f"TEXT = {text!r}")
        repo.commit(repo.pins(kit="1.0", words=version))
    first = repo.check().target
    assert (first["verdict"], answer(repo.check().target)) == ("cosmetic", answer(first))
    (tmp_path / "compiled").unlink()
    repo.run("render", "--ref", "HEAD~1")
    assert (tmp_path / "compiled").read_text() == "11"


def test_two_runs_at_once_and_a_damaged_cache_give_one_answer(repo):
    with ThreadPoolExecutor() as pool:
        targets = list(pool.map(lambda _: repo.run(*LAST_COMMIT).target, range(2)))
    assert entries()
    for entry in entries():
        entry.write_bytes(entry.read_bytes()[:20])
    targets.append(repo.check().target)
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
    cache.trim(limit=25)
    assert [bool(cache.find(name)) for name in ("new", "old", "oldest")] == [True, False, True]


def test_trimming_keeps_renders_ahead_of_newer_entries(tmp_path):
    cache = Cache(tmp_path)
    for name in ("render-a", "bytecode-a"):
        cache.write(name, b"x" * 10)
    os.utime(cache.find("render-a"), (1000, 1000))
    cache.trim(limit=15)
    assert cache.names() == {"render-a"}
