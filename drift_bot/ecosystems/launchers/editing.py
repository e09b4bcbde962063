"""Changing the version that a launch names, in the text where it is written."""

import re

from drift_bot.ecosystems.launchers.launch import LaunchedPackage


def rewritten(text: str, package: LaunchedPackage, word: str) -> str:
    return re.sub(_pattern(package), lambda match: match[1] + word, text)


def _pattern(package: LaunchedPackage) -> str:
    """For Python and Perl alike. Its one group is what stands before the package."""
    before = r"(?<![\w@\/.-])"
    if not package.version:
        # A bare name may also be the server's, or the program's. JSON has `args` in between.
        before = rf"""(?:{_escaped(package.after)}|args)[\s"\x27,=:\[]+"""
    return rf"({before}){_escaped(package.word)}(?![\w@\/.=\[-])"


def _escaped(text: str) -> str:
    return re.sub(r"[^\w-]", r"\\\g<0>", text)
