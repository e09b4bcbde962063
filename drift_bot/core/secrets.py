"""Recognising credentials, and keeping them out of reports and the cache."""

import io
import json
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "***"
SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTH|_KEY|APIKEY|WEBHOOK"
    r"|(^|_)(PASS|PAT|PW|KEY|SALT|DSN|COOKIE)(_|$)|_PWD(_|$)",
    re.IGNORECASE,
)
USERINFO = re.compile(r"(?<=://)[^/\s]+(?=@)")

_DOTENV_FILES = (".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars")
_SECRETS_FILES = (
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".secrets", "credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "id_rsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.tfstate", "*.tfvars", "kubeconfig", "token.json", "service[-_]account*.json"),
    *("*secret*.json", "*secret*.toml", "*secret*.y*ml"),
    *("*credential*.json", "*credential*.toml", "*credential*.y*ml"),
)
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY-----(\s|\\[rn])+[\w+/]{40}")
_TEMPLATE = re.compile("example|sample|template")
# For keys that are kept under a plain name: how some well-known ones begin, or a long random word.
_KEY = re.compile(
    r"^([sr]k[-_]|xox[a-z]-|xapp-|gh[a-z]_|github_pat_|glpat-|AKIA|AIza|eyJ|hf_)"
    r"|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}"
)
_CREDENTIAL_FIELD = re.compile(
    r"(?i)(.*[-_])?(authorization|api[-_]?key|secret|password|cookie|credentials?)"
    r"|(authorization|auth|access|api|bearer|refresh|x-.*)[-_]?token|token|(x-.*|access)[-_]key"
)
_CREDENTIAL_IN_QUERY = re.compile(r"(?i)(?<=[?&])([\w-]*(?:key|token|secret|sig)=)[^&#]+")
# Below these, names are a user's own words for parameters, and hold no credential of the request's.
_SCHEMAS_AND_ARGUMENTS = ("properties", "default", "examples", "enum", "const", "arguments", "args")
# Hiding a shorter value would garble ordinary words.
SHORTEST_SECRET = 6

_from_projects: set[str] = set()
"""The credentials in the settings of every checkout so far."""


def is_dotenv_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    is_so_named = any(fnmatchcase(name, pattern) for pattern in _DOTENV_FILES)
    return is_so_named and not _TEMPLATE.search(name)


def is_secrets_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return is_dotenv_file(name) or any(fnmatchcase(name, pattern) for pattern in _SECRETS_FILES)


def holds_private_key(start_of_file: bytes) -> bool:
    """Whether it holds one, as a key file or a cloud's service account does under any name."""
    return bool(_PRIVATE_KEY.search(start_of_file))


def read_dotenv(data: bytes) -> dict[str, str]:
    import logging

    from dotenv import dotenv_values  # slow to import, and most projects commit no such file

    logging.getLogger("dotenv.main").disabled = True  # it warns of each line that it cannot read
    text = io.StringIO(data.decode("utf-8-sig", errors="replace"), newline=None)
    values = dotenv_values(stream=text, interpolate=False)
    return {name: value for name, value in values.items() if value}


def remember_credentials(settings: Mapping[str, str]) -> None:
    """From now on, hide those of a project's committed settings that look like credentials."""
    for name, value in settings.items():
        candidates = _passwords_in(value)
        if SECRET_NAME.search(name) or _KEY.search(value):
            candidates.add(value)
        _from_projects.update(filter(_is_hard_to_guess, candidates))


def _is_hard_to_guess(value: str) -> bool:
    """Rule out values such as MAX_TOKENS=100000 or PASSWORD=postgres, which prompts hold too."""
    is_plain = value.isdecimal() or (value.isalpha() and value.islower())
    return len(value) >= (12 if is_plain else SHORTEST_SECRET + 2)


def _passwords_in(value: str) -> set[str]:
    passwords = {userinfo.rpartition(":")[2] for userinfo in USERINFO.findall(value)}
    return passwords | set(map(unquote, passwords))


def without_project_secrets(text: str) -> str:
    """Hide the credentials that `remember_credentials` has seen. `text` may be JSON."""
    return _without(text, set(_from_projects))


def redact(text: str) -> str:
    """Hide credentials in a program's output, which may also echo our own environment."""
    secrets = set(_from_projects)
    for name, value in os.environ.items():
        if SECRET_NAME.search(name):
            secrets.add(value)
        secrets |= _passwords_in(value)
    return USERINFO.sub(HIDDEN, _without(text, secrets))


def _without(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            in_json = json.dumps(secret, ensure_ascii=False)[1:-1]
            for spelling in (in_json, secret, quote(secret, safe="")):
                text = text.replace(spelling, HIDDEN)
    return text


def without_credential_fields(value: Any, name: str = "") -> Any:
    """Hide the values of fields such as a hosted tool's `authorization` in a request."""
    is_arguments = name == "input" and isinstance(value, dict)
    if name in _SCHEMAS_AND_ARGUMENTS or is_arguments:
        return value
    if isinstance(value, dict):
        return {key: without_credential_fields(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [without_credential_fields(item, name) for item in value]
    # Our own dummy settings stay, since pin files hold the fingerprints of tools that have them.
    if not isinstance(value, str) or not value or value.endswith("dummy"):
        return value
    if _CREDENTIAL_FIELD.fullmatch(name):
        return HIDDEN
    if name.lower().endswith("url") and value.startswith("http"):
        return _CREDENTIAL_IN_QUERY.sub(rf"\1{HIDDEN}", USERINFO.sub(HIDDEN, value))
    return value
