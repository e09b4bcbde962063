"""The variables of a run: dummy settings, no telemetry, and what makes it repeatable."""

import json
import os
import re
import tomllib
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from drift_bot.core import limits, secrets
from drift_bot.core.addresses import Address
from drift_bot.core.config.model import Target
from drift_bot.core.folders import walk
from drift_bot.core.tree import Tree
from drift_bot.render.probe import notes
from drift_bot.render.rendering import Seeds

PROBE = Path(__file__).parent / "probe"
NOWHERE = Address("localhost", 9)
"""Where dummy addresses point. Nothing listens on that port."""

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_BASE_URLS: dict[str, str] = _TABLES["base-urls"]
BASE_URL_VARIABLE = re.compile("|".join(_BASE_URLS))

_NOT_SOURCE = (".git", "node_modules", ".venv", "venv", "target", "vendor")
_SOURCE_FILE = r".*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|php|(ba)?sh|ya?ml)"

_NAMES_AN_ADDRESS = r"(?:.*_)?(?:URL|URI|ENDPOINT|DSN|CONNECTION_STRING|API_BASE)"
_SCHEMES = {"postgresql": "POSTGRES|DATABASE", "redis": "REDIS", "mongodb": "MONGO", "http": ""}
_BY_LAST_WORD = {"HOST": "127.0.0.1", "PORT": "9", "EMAIL": "dummy@example.invalid"}
# Programs check that a key begins as its maker's keys do.
_KEY_PREFIX = r"xox[a-z]-|xapp-|[sprk]k[-_](?:test_|live_)?|gh[a-z]_|glpat-|ntn_"


def variables(tree: Tree, target: Target, seeds: Seeds, scratch: Path) -> dict[str, str]:
    """Gives a run's environment. `scratch` is its folder, and must hold certificates.pem."""
    env = {**tree.env, **_TABLES["keys"], **_TABLES["quiet"]}
    env |= {name: tree.env.get(name, value) for name, value in target.env.items()}
    if target.sees_requests:
        # Vertex clients fetch a token first. This kind of credential needs no key to do so.
        login = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
        (scratch / "google.json").write_text(json.dumps({"type": "authorized_user", **login}))
        env.setdefault("GOOGLE_APPLICATION_CREDENTIALS", str(scratch / "google.json"))
        # Unbuffered output shows whether a stack trace came before the last request or after it.
        env = {**_TABLES["cloud"], **env, "DRIFT_BOT_CAPTURE": "1", "PYTHONUNBUFFERED": "1"}
    env |= dict.fromkeys(_TABLES["certificates"], str(scratch / "certificates.pem"))
    env.pop("SSL_CERT_DIR", None)
    # A proxy that `env` names for the install would carry model requests to the real provider.
    if any(name.lower().endswith("_proxy") for name in env):
        env["no_proxy"] = env["NO_PROXY"] = "*"

    # A target that fixes its hash seed in production is as stable as it then measures.
    env["PYTHONHASHSEED"] = target.env.get("PYTHONHASHSEED", str(seeds.hash))
    env[notes.SEED_VARIABLE] = str(seeds.random)
    env[notes.FOLDER_VARIABLE] = str(scratch)
    env["DRIFT_BOT_OUT"] = str(scratch / "out.json")

    def prepend(name: str, value: str, separator: str) -> None:
        env[name] = separator.join(filter(None, [value, env.get(name)]))

    preload = str(PROBE / "preload.cjs")
    prepend("NODE_OPTIONS", f"--require {json.dumps(preload, ensure_ascii=False)}", " ")
    if target.sees_requests and " " not in preload:  # Bun splits this at every space
        prepend("BUN_OPTIONS", f"--preload={preload}", " ")
    prepend("PYTHONPATH", str(PROBE / "startup"), os.pathsep)
    prepend("PATH", str(PROBE.with_name("caller")), os.pathsep)  # for drift-bot-call
    return env


def usual_base_urls(checkout: Path, target: Target) -> dict[str, str]:
    """Puts each provider's real address in the variables that the project reads or fakes.

    The rest stay unset, since some libraries build another request when one is set at all.
    """
    in_commands = BASE_URL_VARIABLE.findall(f"{target.source[1]} {target.serve}")
    wanted = _base_urls_in_source(checkout).union(in_commands) - target.env.keys()
    for name, value in target.env.items():
        if re.fullmatch(rf"dummy|http://127\.0\.0\.1:{NOWHERE.port}(/.*)?", value):
            wanted |= {name}
    known = _BASE_URLS | _TABLES["azure-urls"]
    return {name: url for name, url in known.items() if name in wanted}


def direct_base_urls(stand_in: str, target: Target) -> dict[str, str]:
    """Points every client at the stand-in, for one that cannot reach it by a provider's name."""
    urls = {name: stand_in + urlsplit(url).path for name, url in _BASE_URLS.items()}
    return urls | dict.fromkeys(target.env.keys() & _TABLES["azure-urls"].keys(), stand_in)


@lru_cache(maxsize=16)
def _base_urls_in_source(checkout: Path) -> frozenset[str]:
    """Finds the variables that the source names, but for those that a committed .env file sets."""
    named: set[str] = set()
    set_by_project: set[str] = set()
    for folder, names in walk(checkout, skip=_NOT_SOURCE):
        for name in names:
            is_dotenv = secrets.is_dotenv_file(name)
            path = Path(folder, name)
            if not (is_dotenv or re.fullmatch(_SOURCE_FILE, name)) or not path.is_file():
                continue
            with path.open("rb") as file:
                data = file.read(limits.CONFIG_BYTES)
            if is_dotenv:
                set_by_project.update(secrets.read_dotenv(data))
            else:
                text = data.upper()  # a settings class names its variables in lower case
                named.update(variable for variable in _BASE_URLS if variable.encode() in text)
    return frozenset(named - set_by_project)


def dummy_value(name: str, example: str = "") -> str:
    """Makes up a value of the kind that a setting's name, and any documented example, suggest."""
    name = name.upper()
    scheme, is_address, _ = example.partition("://")
    if is_address or re.fullmatch(_NAMES_AN_ADDRESS, name):
        if not is_address:
            scheme = next(kind for kind, words in _SCHEMES.items() if re.search(words, name))
        if scheme.startswith("sqlite"):
            return f"{scheme}:///:memory:"
        if scheme.startswith(("postgres", "mysql", "mongodb")):
            return f"{scheme.removesuffix('+srv')}://dummy@127.0.0.1:{NOWHERE.port}/dummy"
        return f"{scheme}://127.0.0.1:{NOWHERE.port}"
    if prefix := re.match(_KEY_PREFIX, example):
        return f"{prefix[0]}dummy"
    if name.endswith("_ID") and example.isdecimal():
        return "1"
    return _BY_LAST_WORD.get(name.rpartition("_")[2], "dummy")
