"""The one reader of shell commands. It runs nothing, and expands no variable."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

_PUNCTUATION = "();<>|&\n"
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# Words after which the real command begins.
_WRAPPER = re.compile(r"env|exec|command|nice|nohup|time|timeout|if|then|else|do|cmd|/c|[{}!]")
_WRAPPERS_ARGUMENT = re.compile(r"-.*|[0-9.]+[smhd]?")
_SHELL = re.compile(r"(.*/)?(ba|da|z)?sh")
_RUNS_ITS_ARGUMENT = re.compile(r"-[a-z]*c")
# To the shell, a `#` inside a word, as in a git URL, starts no comment.
_QUOTED_OR_COMMENT = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)#[^\n]*""", re.DOTALL)
_BARE_WORD = re.compile(r"""[^\s'"`=:,;&|<>()]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")


class Command(NamedTuple):
    """One program and its arguments."""

    words: tuple[str, ...]
    env: dict[str, str]
    """The variables that are set in front of it."""
    folder: str
    """Where it runs, after any `cd`, relative to where the line starts."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0])

    @property
    def pieces(self) -> list[str]:
        """Its words, with `--option=value` as two."""
        return list(itertools.chain.from_iterable(word.split("=", 1) for word in self.words))

    def values_of(self, *options: str) -> list[str]:
        return [value for option, value in itertools.pairwise(self.pieces) if option in options]


def commands(line: str) -> list[Command]:
    """List a script's commands, with any inside `sh -c`. An open quote gives none at all."""
    found: list[Command] = []
    folders = ["."]  # one for each open subshell
    for words, operator in _split(line):
        env, words = _without_prefix(words)
        if words[:1] in (["cd"], ["pushd"]) and len(words) == 2:
            folders[-1] = posixpath.join(folders[-1], words[1])
        elif script := _script_of_shell(words):
            for inner in commands(script):
                folder = posixpath.normpath(posixpath.join(folders[-1], inner.folder))
                found.append(Command(inner.words, env | inner.env, folder))
        elif words:
            found.append(Command(tuple(words), env, posixpath.normpath(folders[-1])))
        for character in operator:
            if character == "(":
                folders.append(folders[-1])
            elif character == ")" and len(folders) > 1:
                folders.pop()
    return found


def mentioned(texts: Iterable[str]) -> list[str]:
    """List whatever could be a name or a path, such as `a.ini` in `--config=a.ini`.

    It errs towards more, and takes any text. A quoted string also counts whole, since a path may
    have a space in it.
    """
    found = []
    for text in texts:
        found += _BARE_WORD.findall(text)
        found += [double or single for double, single in _QUOTED.findall(text)]
    return list(dict.fromkeys(found))


def _split(line: str) -> list[tuple[list[str], str]]:
    """Give each simple command's words, without redirections, and the operator that ends it."""
    bare = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", line).replace("\\\n", " ")
    lexer = shlex.shlex(bare + "\n", posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        tokens = iter(list(lexer))
    except ValueError:
        return []
    found: list[tuple[list[str], str]] = []
    words: list[str] = []
    for token in tokens:
        if not token or token.strip(_PUNCTUATION):
            words.append(token)
        elif token[0] in "<>" or token.startswith("&>"):
            next(tokens, None)  # the file
            if words[-1:] == ["2"]:  # the lexer splits `2>` in two
                words.pop()
        else:
            found.append((words, token))
            words = []
    return found


def _script_of_shell(words: list[str]) -> str | None:
    """Give the text after `-c`, as in `bash -e -c TEXT`."""
    if words and _SHELL.fullmatch(words[0]):
        for option, text in itertools.pairwise(words):
            if _RUNS_ITS_ARGUMENT.fullmatch(option):
                return text
    return None


def _without_prefix(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Take `NAME=value` and wrappers such as `timeout 5` off the front of a command."""
    env = {}
    for index, word in enumerate(words):
        if assignment := _ASSIGNMENT.fullmatch(word):
            env[assignment[1]] = assignment[2]
        elif not (_WRAPPER.fullmatch(word) or (index and _WRAPPERS_ARGUMENT.fullmatch(word))):
            return env, words[index:]
    return env, []
