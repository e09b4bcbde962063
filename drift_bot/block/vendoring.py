"""The canonical form as one file for a user's project, in the language that its name asks for."""

import re
from importlib.resources import files
from typing import Literal

SourceForm = Literal["python", "module", "commonjs", "typescript"]

# canonical.mjs writes all its types in these two forms, so that each has a plain TypeScript one.
_TYPE_DEFINITION = re.compile(r"^/\*\* @typedef \{(?P<type>.*)\} (?P<name>\w+) \*/$", re.MULTILINE)
_TYPED_CONSTANT = re.compile(r"/\*\* @type \{(?P<type>.*)\} \*/\n *(?P<start>(export )?const \w+)")
_EXPORT = re.compile(r"^export const (\w+)", re.MULTILINE)


def canonical_source(language: SourceForm) -> str:
    name = "canonical.py" if language == "python" else "canonical.mjs"
    source = files("drift_bot.block").joinpath(name).read_text(encoding="utf-8")
    if language == "typescript":
        source = _TYPE_DEFINITION.sub(r"type \g<name> = \g<type>;", source)
        return _TYPED_CONSTANT.sub(r"\g<start>: \g<type>", source)
    if language == "commonjs":
        exported = ", ".join(_EXPORT.findall(source))
        return _EXPORT.sub(r"const \1", source) + f"\nmodule.exports = {{ {exported} }};\n"
    return source
