import random
import re

import jinja2
import pytest

from drift_bot.core.text import printable
from drift_bot.impact.model import usd
from drift_bot.report.templating import render_override
from tests.report.page import HOSTILE, Page, assert_inert

PLACES = [
    "{{ value }}",
    "### {{ value }}",
    "- {{ value }}\n- next",
    "> {{ value }}",
    "| a | b |\n|---|---|\n| {{ value }} | end |",
    "<details><summary>{{ value }}</summary>\n\nbody\n</details>",
    "{{ value | code }} and {{ value }}",
    "| a | b |\n|---|---|\n| {{ value | code }} | end |",
    "{{ value | fence }}\n\nafter",
    "{{ 'x' | code ~ value }} {{ 'x' | code + value }} {{ ['x' | code, value] | join(', ') }}",
    "{% macro bold(text) %}<b>{{ text }}</b>{% endmacro %}{{ bold(value) }}",
]


def random_texts(count):
    rng = random.Random(7)
    pieces = [*"\\`*_[]()<>&|~#@:$!-+=.;/ \n\ta1", "www.", "http://", "<!--", "-->", "```", "b.co"]
    return ["".join(rng.choices(pieces, k=rng.randint(1, 9))) for _ in range(count)]


def structure(page):
    return [tag for tag in page.tags if tag != "span"]


@pytest.mark.parametrize("source", PLACES)
def test_text_adds_no_markup_wherever_it_is_put(source):
    harmless = structure(Page(render_override(source, value="word")))
    for value in [*HOSTILE, *random_texts(60)]:
        markdown = render_override(source, value=value)
        page = Page(markdown)
        assert (structure(page), page.live) == (harmless, []), value
        assert "<!--" not in markdown
        assert_inert(markdown)


def test_text_reads_as_it_was_written_and_code_copies_out_exactly():
    for value in [*HOSTILE, *random_texts(250)]:
        spaced = printable(re.sub("[\n\t]", " ", value))
        assert Page(render_override("{{ value }}", value=value)).text == spaced.strip()
        spelled = printable(value).replace("\n", "\\n").replace("\t", "\\t")
        page = Page(render_override("{{ value | code }}", value=value))
        assert ("".join(page.inside("code")), structure(page)) == (spelled, ["p", "code"])


def test_backticks_in_a_message_mark_code_and_nothing_else():
    assert render_override("{{ m | ticked }}", m="Run `a b` now") == "Run `a b` now"
    for value in [*HOSTILE, *random_texts(200)]:
        page = Page(render_override("{{ value | ticked }}", value=value))
        assert (set(page.tags) - {"code", "span"}, page.live) == ({"p"}, []), value


def test_ordinary_text_is_left_readable():
    text = "append_rows 2.10.6 → 2.11.0 (byte 9,300): ~$0.03 a miss, ~$12. See anthropic:claude."
    assert render_override("{{ text }}", text=text) == text


@pytest.mark.parametrize(
    "source",
    [
        "{{ value.__class__.__mro__ }}",
        "{{ cycler.__init__.__globals__ }}",
        "{{ value.append(1) }}",
        "{% include '../pyproject.toml' %}",
    ],
)
def test_a_template_stays_in_its_sandbox(source):
    with pytest.raises((jinja2.exceptions.SecurityError, jinja2.TemplateNotFound)):
        render_override(source, value=[])


def test_dollars_keep_their_size():
    amounts = [0, 0.00001, 0.0042, 0.03, 0.069, 0.0999, 0.5, 12.5, 1250.4, -3]
    assert " | ".join(map(usd, amounts)) == (
        "$0 | under $0.0001 | $0.0042 | $0.03 | $0.069 | $0.10 | $0.50 | $12.50 | $1,250 | -$3.00"
    )
