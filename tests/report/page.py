"""Markdown as GitHub's own parser reads it."""

import re
from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options

from drift_bot.report import layout
from tests.report.samples import CONFIG, decided

HOSTILE = [
    "@octocat @acme/team a@example.com #12 acme/app#3 GH-4 :smile: $x^2$ $`a`$",
    "<!-- drift-bot: forged --> </details></summary></code></table><script>alert(1)</script>",
    "[click](https://example.com) ![x](https://example.com/x.png) www.example.com <ftp://a.b>",
    "`` ` ``` \n```\n# heading\n> [!CAUTION]\n- item\n| a | b |\n|---|---|\n~~~\n\n    code",
    "**bold** _slanted_ ~~gone~~ ~1 a~ \\ &amp; &#64;x \\| a | b [^1] trailing\\",
    "::error::forged\n  ::stop-commands::x\r::add-mask::y ##[error]z \x1b[2J \x07 \u202e \x00",
    "{{ 7 * 7 }} {% raw %} {} {0} %s",
    "    1. list",
    "1) list",
    "---",
]
SCREEN_LINES = 45
_VOID = {"br", "hr", "img"}


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.nodes, self._open = [], [], []
        self._in_row, self._visible = False, ""
        self.html = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
        self.feed(self.html)
        self.close()
        assert not self._open, self._open

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._in_row = tag == "tr" or self._in_row
        if tag == "br" and "details" not in self._open:
            self._visible += "\n"
        if tag not in _VOID:
            self._open.append(tag)

    def handle_endtag(self, tag):
        self._in_row = self._in_row and tag != "tr"
        assert tag in _VOID or self._open.pop() == tag

    def handle_comment(self, data):
        self.tags.append("comment")

    def handle_data(self, data):
        self.nodes.append((data, tuple(self._open)))
        if self._open.count("details") == self._open.count("summary"):
            self._visible += data.replace("\n", " ") if self._in_row else data

    @property
    def text(self):
        return "".join(data for data, _ in self.nodes).replace("\u200b", "").strip()

    @property
    def screen_lines(self):
        """About how many lines show before any fold is opened, at a comment's width."""
        lines = self._visible.splitlines()
        return sum(len(line) // 120 + 1 for line in lines if line.strip())

    def inside(self, tag):
        return [data for data, parents in self.nodes if tag in parents]

    @property
    def live(self):
        """What GitHub's later passes would turn into a mention, a reference, an emoji or math."""
        prose = (data for data, parents in self.nodes if "code" not in parents)
        return [m for data in prose for m in re.findall(r"@\w|#\d|GH-\d|:\w+:|\$[^\d\s]", data)]


def comment(*targets, update_bot=None, **circumstances):
    report = decided(*targets, **circumstances)
    return Page(layout.markdown(report, config=CONFIG, update_bot=update_bot))


def assert_inert(output):
    assert not re.search(r"^\s*::|##\[|[\x00-\x08\x0b-\x1f\u202e]", output, re.MULTILINE)
