import pytest

from drift_bot.core import shell


def read(line):
    return [(" ".join(one.words), one.env, one.folder) for one in shell.commands(line)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a 'b c' && d|e", [("a b c", {}, "."), ("d", {}, "."), ("e", {}, ".")]),
        ("A=1 exec env B='x y' timeout 5s a C=2", [("a C=2", {"A": "1", "B": "x y"}, ".")]),
        ("(cd x && cd ../y; a); b", [("a", {}, "y"), ("b", {}, ".")]),
        ("cd x; A=1 bash -lc 'cd y && a'", [("a", {"A": "1"}, "x/y")]),
        ("a > out 2>&1 b; c < in", [("a b", {}, "."), ("c", {}, ".")]),
        ("# it's a note\r\na git#v1 \\\n '#b'  # c\r\n", [("a git#v1 #b", {}, ".")]),
        ("timeout -k 1 5m nice -n 5 env -i a -x", [("a -x", {}, ".")]),
        ("{ cd x; bash -e -c a; }", [("a", {}, "x")]),
        ("a 'open", []),
        ("", []),
    ],
)
def test_the_commands_of_a_line(line, expected):
    assert read(line) == expected


def test_what_a_text_mentions():
    found = shell.mentioned(['run --config=a.ini "my app/b.py" $(cat c)'])
    assert {"a.ini", "my app/b.py", "c"} <= set(found)
