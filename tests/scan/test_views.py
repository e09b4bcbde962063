import html
import json
import os
import re
import subprocess

import pytest

from drift_bot.report.model import Failure
from drift_bot.scan import fleet, views
from drift_bot.scan.model import Skipped
from tests.report.page import HOSTILE, Page, assert_inert
from tests.report.samples import decided, everything, finding, target
from tests.scan.samples import row
from tests.support.optional import need_program

# Run in the page, it reports what a reader would see.
MEASURE = """<script>
const box = element => element.getBoundingClientRect();
const drifting = document.querySelector("details.cosmetic");
const strip = box(drifting.querySelector(".strip"));
const across = x => Math.round((100 * (x - strip.left)) / strip.width);
const mark = box(drifting.querySelector(".divergence"));
document.title = JSON.stringify({
  mark: across(mark.left + mark.width / 2),
  changed: [...drifting.querySelectorAll(".changed")].map(t => [t.innerText, across(box(t).left)]),
  headings: [...document.querySelectorAll("h2[id]")].map(heading => heading.id),
  outside: document.querySelectorAll("[src], link, [href]:not([href^='#'])").length,
  scripts: document.scripts.length,
  overflows: document.documentElement.scrollWidth > innerWidth,
});
</script>"""


def hostile(text):
    failure = Failure(side="head", stage="render", message=text, output=text)
    current = {"failure": failure, "pin_mismatch": text}
    fields = {"error": text, "output": text, "commit": text, "drift": decided(everything(text))}
    return row(text, forecast=everything(text), current=current, **fields)


@pytest.mark.parametrize("others", [[], [row()]], ids=["alone", "in a fleet"])
def test_hostile_text_stays_text(others):
    for text in HOSTILE:
        report = fleet.merge([hostile(text), *others], [Skipped(text, text)])
        markdown = views.markdown(report)
        page = Page(markdown)
        assert not {"a", "img", "script", "comment", "h1", "hr", "ol"} & set(page.tags)
        assert (page.live, "<!--" in markdown) == ([], False)
        assert_inert(f"{markdown}\n{views.show(report, 'text')}\n{views.show(report, 'json')}")


@pytest.mark.parametrize("others", [[], [row()]], ids=["alone", "in a fleet"])
def test_a_clean_repository_shows_what_was_refused(others):
    quiet = row("acme/quiet", current={"contained": True, "refused": ("db.test:5432",)})
    report = fleet.merge([quiet, *others], ())
    for text in (views.show(report, "text"), Page(views.markdown(report)).text, views.html(report)):
        assert "The runs were contained. Refused: db.test:5432." in text


def test_a_large_fleet_fits_an_issue_and_keeps_its_worst_rows():
    findings = tuple(finding(message=f"change {n}") for n in range(10))
    rows = [row(f"acme/r{n}", forecast=target(findings=findings)) for n in range(400)]
    report = fleet.merge([*rows, fleet.missing("acme/lost", "No result.")], ())
    markdown = views.markdown(report, limit=20_000)
    assert len(markdown.encode()) <= 20_000
    text = Page(markdown).text
    assert text.startswith("400 of 401 repositories need attention, and 1 could not be measured")
    assert "acme/lost" in text
    shown = len(set(re.findall(r"acme/r\d+", text)))
    assert shown and f"{400 - shown} more are in the JSON report" in text


def test_the_page_in_a_browser(tmp_path):
    rows = [row("acme/fine"), row("acme/app", "cosmetic"), fleet.missing("acme/lost", "No result.")]
    page = views.html(fleet.merge([*rows, *map(hostile, [*HOSTILE, "x" * 900])], ()))
    # Without its policy the page would run injected scripts too, so this also tests the escaping.
    unguarded, found = re.subn('<meta http-equiv="Content-Security-Policy".*', "", page)
    assert found == 1
    (tmp_path / "fleet.html").write_text(unguarded + MEASURE, encoding="utf-8")
    quiet = "quic gpu background-networking component-update sync".split()  # noqa: SIM905
    browser = [
        need_program("chromium"),
        *("--headless", "--no-first-run", *(f"--disable-{feature}" for feature in quiet)),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--window-size=600,900", "--dump-dom"),
    ]
    opened = subprocess.run(
        [*browser, (tmp_path / "fleet.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    title = re.search("<title>(.*?)</title>", opened.stdout)
    assert title, opened.stderr
    assert json.loads(html.unescape(title[1])) == {
        "mark": 50,  # byte 150 of 301
        "changed": [["refund", 34]],
        "headings": ["error", "missing", "cosmetic", "clean"],
        "outside": 0,
        "scripts": 1,
        "overflows": False,
    }
