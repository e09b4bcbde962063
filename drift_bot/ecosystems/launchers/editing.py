"""Changing the version that a launch names, in the text where it is written."""

import re
import shlex

from drift_bot.ecosystems import holds
from drift_bot.ecosystems.launchers.launch import LaunchedPackage


def rewritten(text: str, package: LaunchedPackage, word: str) -> str:
    return re.sub(_pattern(package), lambda match: match[1] + word, text)


def mentions(text: str, package: LaunchedPackage) -> bool:
    return bool(re.search(_pattern(package), text))


def command(file: str, package: LaunchedPackage, word: str) -> str:
    """What does the same from a shell at the repository's root."""
    if package.version:
        return holds.replace_text(file, package.word, word)
    script = f"s/{_pattern(package)}/${{1}}{_escaped(word)}/g"
    return shlex.join(["perl", "-0pi", "-e", script, f"./{file}"])


def _pattern(package: LaunchedPackage) -> str:
    """For Python and Perl alike. Its one group is what stands before the package."""
    before = r"(?<![\w@\/.-])"
    if not package.version:
        # A bare name may also be the server's, or the program's. JSON has `args` in between.
        before = rf"""(?:{_escaped(package.after)}|args)[\s"\x27,=:\[]+"""
    return rf"({before}){_escaped(package.word)}(?![\w@\/.=\[-])"


def _escaped(text: str) -> str:
    return re.sub(r"[^\w-]", r"\\\g<0>", text)
