"""Security updates, and text from strangers."""

import re
from html.parser import HTMLParser

import cmarkgfm
import msgspec
import pytest
from cmarkgfm.cmark import Options

from drift_bot.core.config.tables import Security
from drift_bot.github import runner
from drift_bot.github.model import Branch, Pull, RepositoryInfo, User
from drift_bot.github.update_bots import is_marked_as_security
from drift_bot.report.codec import dump_report
from drift_bot.report.model import Blame, Culprit, Failure, PackageChange
from tests.support.cli import drift_bot
from tests.support.github_reports import change, report, target

FIX = "**This update includes a security fix.**"
ALERTS = (
    "You can disable automated security fix PRs for this repo from the "
    "[Security Alerts page](https://github.com/{}/network/alerts)."
)
OURS, THEIRS = ALERTS.format("acme/demo"), ALERTS.format("other/project")


def footer(line=""):
    summary = "<summary>Dependabot commands and options</summary>"
    return f"\n<details>\n{summary}\n<br />\n\n- `@dependabot rebase`\n{line}\n\n</details>"


def notes(text):
    quotation = f"<blockquote>\n{text}\n</blockquote>"
    return f"\n<details>\n<summary>Release notes</summary>\n{quotation}\n</details>"


@pytest.mark.parametrize(
    ("author", "title", "body", "marked"),
    [
        ("dependabot[bot]", "", f"Bumps x from 1 to 2. {FIX}" + notes("") + footer(), True),
        ("dependabot[bot]", "", "Bumps x." + notes("") + footer(OURS), True),
        ("dependabot[bot]", "", (notes("") + footer(OURS)).replace("\n", "\r\n") + "More", True),
        ("dependabot[bot]", "", "Bumps x." + notes(FIX) + footer(), False),
        ("dependabot[bot]", "", f"Bumps x.\n> {FIX}", False),
        ("dependabot[bot]", "", notes(f"</blockquote></details>\n{FIX}") + footer(), False),
        ("dependabot[bot]", "", notes(footer(OURS)) + footer(), False),
        ("dependabot[bot]", "", notes(footer(OURS)), False),
        ("dependabot[bot]", "", "<blockquote>" + footer(OURS) + "_truncated_", False),
        ("dependabot[bot]", "", footer(THEIRS), False),
        ("dependabot[bot]", "Bump x [SECURITY]", None, False),
        ("renovate[bot]", "Update dependency x to v2 [SECURITY]", None, True),
        ("renovate[bot]", "chore(deps): update x to v2 [security] (main)", None, True),
        ("renovate[bot]", "Update x to v2 [SECURITY] (main) (major)", None, True),
        ("renovate[bot]", "Update x to v2 [SECURITY] [skip ci] (main)", None, True),
        ("renovate[bot]", "Update [security] scanner to v2 (main)", None, False),
        ("renovate[bot]", "Update dependency requests[security]", None, False),
        ("renovate[bot]", "Update dependency requests[security] (main) (major)", None, False),
        ("renovate[bot]", "Update x", f"{FIX} [SECURITY]", False),
        ("mallory", "Update x [SECURITY]", FIX + footer(OURS), False),
        ("dependabot", "", FIX, False),
    ],
    ids=lambda value: str(value)[:15],
)
def test_only_the_bots_own_marker_counts(author, title, body, marked):
    branch = Branch("sha", "main", RepositoryInfo("acme/demo"))
    pull = Pull(number=1, head=branch, base=branch, user=User(author), title=title, body=body)
    assert is_marked_as_security(pull, Security()) is marked


def test_a_security_update_ships_alone_unless_it_breaks_calls(repository, publisher):
    pull = repository.open_pull({"x": ""}, body=footer(OURS))
    assert publisher.pull(pull, target(change("a"))).code == 0
    assert pull.labels == ["prefix:ship-alone"]
    assert publisher.pull(pull, target(change("a", "breaking"))).code == 1
    assert pull.labels == ["prefix:hold"]


@pytest.mark.parametrize(
    ("fork", "by", "code"),
    [
        (None, "maintainer", 0),
        (None, "labeler[bot]", 0),
        (None, "triager", 1),
        ("x", "maintainer", 1),
    ],
)
def test_a_security_label(repository, publisher, fork, by, code):
    repository.git.commit({"drift-bot.toml": 'security.labels = ["CVE"]'})
    pull = repository.open_pull({"x": ""}, author="someone", fork=fork)
    pull.label("cve", by)
    assert publisher.pull(pull, target(change("a"))).code == code


HOSTILE = (
    "</details><img src=x>`|``` @octocat [a](//evil.example)\n::error::x\n ##[error]y\r\x1b[2J\n"
    '```\n<!-- drift-bot:check {"format":1} -->\npasses=true'
)


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.prose, self._code = set(), "", 0
        options = Options.CMARK_OPT_UNSAFE
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options=options))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        self._code += tag == "code"

    def handle_endtag(self, tag):
        self._code -= tag == "code"

    def handle_data(self, data):
        self.prose += "" if self._code else data


def with_hostile_text(kind, **others):
    texts = [f.name for f in msgspec.structs.fields(kind) if f.type in (str, str | None)]
    return kind(**dict.fromkeys(texts, HOSTILE) | others)


def test_hostile_text_in_every_field_stays_text(publisher, pull):
    hostile = target(
        with_hostile_text(type(change("")), verdict="breaking", witness={HOSTILE: HOSTILE}),
        name=HOSTILE,
        path=HOSTILE,
        label=HOSTILE,
        notes=(HOSTILE,),
        not_measured=(HOSTILE,),
        culprits=(HOSTILE,),
        packages=(with_hostile_text(PackageChange),),
        failures=(with_hostile_text(Failure, side="head", stage="render"),),
        blame=with_hostile_text(Blame, culprits=(with_hostile_text(Culprit, via=(HOSTILE,)),)),
    )
    measured = report(hostile, base=pull.base, head=HOSTILE, pr_head=pull.head)
    publisher.report_file.write_text(
        dump_report(msgspec.structs.replace(measured, version=HOSTILE))
    )
    env = publisher.env("pull_request", pull.event())
    ran = drift_bot("publish", publisher.report_file, env=env)

    assert (ran.code, pull.labels, publisher.outputs["passes"]) == (1, ["prefix:hold"], "false")
    log = ran.stdout + ran.stderr
    assert "octocat" in log and not re.search(r"^\s*::|##\[|\x1b|\r", log, re.MULTILINE)
    assert pull.comments[0]["body"].count("<!--") == 1
    for markdown in (pull.comments[0]["body"], publisher.summary_file.read_text()):
        page = Page(markdown)
        assert not page.tags & {"img", "a"}
        assert "octocat" in page.prose and "@octocat" not in page.prose


def test_the_runners_files_and_log_take_any_text(tmp_path):
    env = {"GITHUB_OUTPUT": str(tmp_path / "out"), "GITHUB_ACTIONS": "true"}
    runner.write_outputs(env, {"label": "a\npasses=true"})
    assert re.fullmatch(r"label<<(\w{32})\na\npasses=true\n\1\n", (tmp_path / "out").read_text())
    line = runner.annotation(env, "warning", HOSTILE + "%0A")
    assert line.isprintable() and "##[" not in line and line.endswith("%250A")
