import pytest

from drift_bot.core import limits, parse
from drift_bot.core.config.load import parse_toml
from drift_bot.core.errors import InputError
from drift_bot.core.mcp_config import read_servers

PARSERS = [parse.json, parse.jsonc, parse.toml, parse.yaml]


def nested(parser, levels):
    if parser is parse.toml:
        return "a = " + "[" * (levels - 1) + "]" * (levels - 1)
    return "[" * levels + "]" * levels


@pytest.mark.parametrize("parser", PARSERS)
def test_nesting_has_one_limit(parser):
    assert parser(nested(parser, limits.NESTING))
    for levels in (limits.NESTING + 1, 1500):
        with pytest.raises(parse.TooDeep, match="200 levels"):
            parser(nested(parser, levels))


def test_yaml_aliases_neither_loop_nor_multiply():
    with pytest.raises(parse.TooDeep):
        parse.yaml("&a [*a, *a]")
    doubling = [f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]" for n in range(60)]
    assert len(parse.yaml("\n".join(["k0: &k0 []", *doubling]))) == 61


@pytest.mark.parametrize("read", [parse_toml, read_servers])
def test_size_is_refused_before_parsing(read):
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(b"?" * (limits.MEGABYTE + 1), "some.file")


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize("data", [b"{[", b'a = "\xe9"', b"[" + b"1" * 5000])
def test_an_error_names_the_file(parser, data):
    with pytest.raises(InputError, match=r"^some\.file: "), parse.as_input_error("some.file"):
        parser(data)


def test_comments_and_trailing_commas_are_dropped_outside_strings():
    data = b'\xef\xbb\xbf{"url": "a//b,]", /* gone */ "list": [1,], // gone\r\n}'
    assert parse.jsonc(data) == {"url": "a//b,]", "list": [1]}
