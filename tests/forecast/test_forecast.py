import random

import pytest

from drift_bot.core.errors import InputError
from drift_bot.editors.edit import Edit
from drift_bot.forecast import bisect, parse_upgrade
from tests.ecosystems.trees import AS_RELEASED, inventory, project, relock, run, shell, uv_offline
from tests.support.kit import BREAKING, COSMETIC, HARMLESS, KitRepo
from tests.support.optional import need_python
from tests.support.repos import corpus_repo
from tests.support.wheels import offline, wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def repo(tmp_path):
    repo = KitRepo(tmp_path)
    # As the newest release, the unstable one would take twice the renders.
    wheel(repo.wheels, "kit", "5.0", "raise ImportError")
    repo.commit(repo.pins(kit="1.0", bystander="1.0"))
    return repo


def forecast(repo, *arguments):
    return run(repo, "forecast", "--format", "json", *arguments)


def upgraded(repo, *arguments):
    return forecast(repo, "--no-blame", *arguments).target


def moves(target):
    return {change["name"]: change["head"] for change in target["packages"]}


@pytest.mark.registry
def test_the_first_release_of_pydantic_that_drifts(tmp_path):
    need_python("3.12")
    repo = corpus_repo("pydantic-2.12-decimal-pattern", tmp_path / "repo", sides=["base"])
    ran = run(repo, "forecast", "--format", "json", "pydantic==2.12.0", env=AS_RELEASED)
    [found] = ran.target["forecast"]["bisections"]
    assert (ran.code, found["newest_safe"], found["first_drifting"]) == (1, "2.11.10", "2.12.0")
    assert "annotated-types" not in moves(ran.target)
    assert repo.git("status", "--porcelain") == ""


def test_each_culprit_gets_a_bound_and_the_rest_is_free(repo):
    # The newer releases need a newer Python than the lock covers, and are searched all the same.
    for version, source in (("5.1", ""), ("5.2", ""), ("5.2.1a1", "1 / 0"), ("5.3", "1 / 0")):
        python = ">=3.9" if version == "5.1" else ">=3.11"
        wheel(repo.wheels, "later", version, source, python=python)
    manifest = project("a", "bystander==1.0", "later<5.2", more=uv_offline(repo.wheels))
    tools = "import later\nTOOLS = [{'name': 'search', 'input_schema': {'type': 'object'}}]"
    manifest = manifest.replace(">=3.11", ">=3.10")
    repo.write({"requirements.txt": None, "pyproject.toml": manifest, "tools.py": tools})
    shell(repo, "uv lock")
    target = forecast(repo, "--latest").target
    assert moves(target) == {"later": "5.3", "bystander": "2.0"}
    [found] = target["forecast"]["bisections"]
    assert (found["newest_safe"], found["first_drifting"]) == ("5.2", "5.3")
    assert [change["name"] for change in target["forecast"]["free"]] == ["bystander"]
    assert target["blame"]["culprits"][0]["bound"] == "<5.3"


def test_a_named_upgrade_overrides_the_manifest(repo):
    repo.commit({"requirements.in": offline(repo.wheels) + "kit<1.2\nbystander\n"})
    allowed = forecast(repo)
    assert (allowed.code, len(allowed.target["forecast"]["free"])) == (0, 2)
    assert moves(upgraded(repo, "KIT<3")) == {"kit": BREAKING}


@pytest.mark.parametrize(
    ("files", "others", "kit"),
    [
        ({"requirements.in": "kit<3\nbystander\n"}, "newest", BREAKING),
        ({"requirements.in": "kit<3\nbystander\n"}, "latest", "5.0"),
        ({}, "newest", "5.0"),  # pins with no `.in` file are no bounds
        ({"pyproject.toml": project("own", "kit[all]<1.2")}, "newest", HARMLESS),
    ],
)
def test_how_far_a_list_of_pins_moves(repo, files, others, kit):
    repo.commit(files)
    assert offline(repo.wheels) + f"kit=={kit}\nbystander==2.0\n" in relock(repo, others=others)


def test_an_upgrade_that_the_installer_passes_over_is_an_error(repo):
    # uv takes an override in place of any requirement, and so in place of ours.
    repo.commit({"uv.toml": 'override-dependencies = ["kit==1.0"]'})
    target = upgraded(repo, f"kit=={BREAKING}")
    assert target["verdict"] == "error"
    assert "kit 2.0 could not be forced" in target["failures"][0]["message"]


def test_a_transitive_upgrade_at_a_workspaces_root_as_windows_saves_it(repo):
    wheel(repo.wheels, "frame", "1", requires=["kit"])
    root = uv_offline(repo.wheels) + 'required-version = ">=0.5"\nworkspace.members = ["p/*"]\n'
    repo.write(
        {
            "requirements.txt": None,
            "pyproject.toml": "\ufeff" + root.replace("\n", "\r\n"),
            "p/a/pyproject.toml": project("a", "frame"),
            "Pipfile": "<<<<<<< left over",
        }
    )
    shell(repo, "uv lock --upgrade-package kit==1.0")
    relock(repo, [Edit("kit", COSMETIC)])
    assert inventory(repo).label("kit") == COSMETIC


def test_an_upgrade_that_cannot_be_resolved_is_an_error(repo):
    ran = forecast(repo, "kit==9.9")
    assert (ran.code, ran.target["verdict"]) == (3, "error")


def test_a_package_that_no_target_has(repo):
    ran = forecast(repo, "kti")
    assert (ran.code, "Did you mean kit?" in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "name", "spec"),
    [
        ("pydantic==2.12.0", "pydantic", "==2.12.0"),
        ("Pydantic[email] >=2, <3", "Pydantic", ">=2, <3"),
        ("@ai-sdk/openai@^4", "@ai-sdk/openai", "^4"),
        ("zod@latest", "zod", ""),
        ("zod", "zod", ""),
        ("example.test/kit/v2@v2.1.0", "example.test/kit/v2", "v2.1.0"),
    ],
)
def test_requirements_as_people_type_them(text, name, spec):
    assert parse_upgrade(text) == (name, spec)


@pytest.mark.parametrize("text", ["", "==1", "-r x", "python==3.13"])
def test_what_is_not_a_requirement(text):
    with pytest.raises(InputError):
        parse_upgrade(text)


def test_a_target_with_no_dependency_file_says_that_nothing_was_upgraded(tmp_path):
    tools = "TOOLS = [{'name': 'search', 'input_schema': {'type': 'object'}}]"
    repo = KitRepo(tmp_path, {"requirements.txt": None, "tools.py": tools})
    target = upgraded(repo)
    assert (target["verdict"], target["packages"]) == ("clean", [])
    assert "nothing was upgraded" in target["notes"][0]


def test_bisection_ends_on_neighbours_even_where_drift_reverts():
    chance = random.Random(4)
    for _ in range(200):
        releases = [f"1.{n}" for n in range(chance.randint(1, 30))]
        truth = {release: chance.random() < 0.5 for release in releases} | {releases[-1]: True}
        seen = bisect(releases, truth.get)
        first = min(releases.index(release) for release in seen if seen[release])
        assert first == 0 or seen[releases[first - 1]] is False
        assert len(seen) <= 6


def test_bisection_goes_on_past_any_releases_that_do_not_install():
    chance = random.Random(5)
    for _ in range(200):
        first = chance.randrange(30)
        truth = {str(n): None if chance.random() < 0.6 else n >= first for n in range(30)}
        seen = bisect(list(truth), truth.get)
        drifting = [release for release in truth if truth[release]]
        assert [release for release in truth if seen.get(release)][:1] == drifting[:1]


def test_bisection_stops_if_the_newest_is_safe():
    assert bisect(["1", "2", "3"], lambda _: False) == {"3": False}
