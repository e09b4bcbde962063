"""A JSON body that a route accepts, from the fields that its source reads."""

import re
from collections.abc import Iterator

from drift_bot.init.candidate import ID_FIELD, PROMPT_FIELD, text_for

_FIELDS_READ = re.compile(
    r"""\{([\w\s,=\[\]"']+)\}\s*(?::[^=]{0,200})?=\s*"""
    r"(?:[\w.]*\()?(?:await )?[\w.]*(?:\.body|\.json\b)"
    r"|body\??\.(\w+)"
)
_SCHEMA_USED = re.compile(
    r"\b(\w+)\.(?:safeP|p)arse\((?:await )?[\w.]*(?:body|json)"
    r"""|[vV]alidat\w{1,20}\((?:["']json["'], )?(\w+)\)"""
)
_ZOD_FIELD = re.compile(r"\b(\w+):\s*z\s*\.(\w+)\(")
_BY_ZOD_TYPE: dict[str, object] = {"number": 1, "int": 1, "boolean": False, "array": []}

# The AI SDK's chat clients send `parts`; older ones, and most hand-written routes, `content`.
_USER_TURN = {"id": "1", "role": "user", "content": "hi", "parts": [{"type": "text", "text": "hi"}]}


def body_for(text: str) -> dict[str, object]:
    listed = (",".join(groups).split(",") for groups in _FIELDS_READ.findall(text))
    fields = [field.strip() for fields in listed for field in fields if field.strip()]
    names = [field.partition("=")[0].strip() for field in fields]
    # Beside the user's words, other fields are mostly options, which a made-up value would spoil.
    wanted = list(filter(PROMPT_FIELD.fullmatch, names)) or list(filter(str.isidentifier, fields))
    body: dict[str, object] = {
        name: text_for(name) for name in (*filter(ID_FIELD.search, names), *wanted)
    }
    body |= dict(_required_by_zod(text))
    if "messages" in body or all(map(ID_FIELD.search, body)):
        body["messages"] = [_USER_TURN]
    return body


def _required_by_zod(text: str) -> Iterator[tuple[str, object]]:
    for schema in map("".join, _SCHEMA_USED.findall(text)):
        declared = re.search(rf"(?s)\b{schema} = z\s*\.\w+\(\{{(.*?)\}}\)(?!\s*[,.)])", text)
        parts = _ZOD_FIELD.split(declared[1])[1:] if declared else []
        for name, kind, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            if re.search(r"\.(optional|nullish|default)\(", rest):
                continue
            choice = kind in ("enum", "literal") and re.search(r"""["']([^"']*)""", rest)
            yield name, choice[1] if choice else _BY_ZOD_TYPE.get(kind, text_for(name))
