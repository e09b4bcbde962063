"""From what a user typed or listed to repositories: paths, git URLs and `owner/name`."""

import re
from pathlib import Path

from drift_bot.core import files, limits
from drift_bot.core.errors import InputError
from drift_bot.scan.plan import RepositoryAddress

_OWNER_AND_NAME = re.compile(r"([\w-]+/(?!\.\.?$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_URL = re.compile(r"[a-z][a-z+]*://|[\w.-]+@[\w.-]+:", re.IGNORECASE)
_WEB_LOGIN = re.compile(r"^(https?://)[^/]*@", re.IGNORECASE)


def parse_address(text: str, folder: Path, server_url: str) -> RepositoryAddress:
    """A relative path starts at `folder`. A folder that exists wins over `owner/name`."""
    if _URL.match(text):
        public = without_login(text)
        ours = _OWNER_AND_NAME.fullmatch(public.removeprefix(f"{server_url}/"))
        if ours and public == text:
            return RepositoryAddress(kind="github", name=ours[1], location=ours[1])
        name = ours[1] if ours else public.rstrip("/").removesuffix(".git")
        return RepositoryAddress(kind="url", name=name, location=text)
    path = folder / (Path.home() / text[2:] if text.startswith("~/") else text)
    if (named := _OWNER_AND_NAME.fullmatch(text)) and not path.is_dir():
        return RepositoryAddress(kind="github", name=named[1], location=named[1])
    path = path.resolve()
    return RepositoryAddress(
        kind="path", name=path.name if text == "." else text, location=str(path)
    )


def without_login(location: str) -> str:
    return _WEB_LOGIN.sub(r"\1", location)


def read_list(path: Path, server_url: str) -> list[RepositoryAddress]:
    """One repository a line. Blank lines and `#` comments are ignored."""
    try:
        text = files.read_bytes(path, limits.CONFIG_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8. Save it as UTF-8.") from error
    sources = []
    for number, line in enumerate(text.splitlines(), 1):
        entry = re.sub(r"(^|\s)#.*", "", line).strip()
        if not entry:
            continue
        if not entry.isprintable() or len(entry) > 1000:
            raise InputError(f"{path}, line {number}: not a repository. Save the list as UTF-8.")
        source = parse_address(entry, path.parent, server_url)
        found = Path(source.location).is_dir()
        if source.kind == "path" and re.search(r"[\s,;\"']", entry) and not found:
            raise InputError(
                f"{path}, line {number}: {entry!r} is not a repository. Write one owner/name, "
                "git URL or path on each line, without quotes."
            )
        sources.append(source)
    return sources
