"""The environment variables that a program wants, with dummy values."""

import posixpath
import re
import shlex
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product, starmap
from typing import NamedTuple

from drift_bot.ecosystems.documents import array, dig, document
from drift_bot.git.revision import ancestors, join, parent
from drift_bot.init.project import SourceProject
from drift_bot.render.environment import dummy_value

_NAME = r"[A-Z][A-Z0-9_]+"
_CREDENTIAL = re.compile(
    r"(?:[A-Z][A-Z0-9]*_)+(?:URL|URI|ENDPOINT|DSN|HOST|DOMAIN|KEY|TOKEN|PAT|SECRET|PASSWORD|PASS"
    r"|USER(?:NAME)?|EMAIL|ID)"
)
_ASKED_FOR = re.compile(
    rf"\b({_CREDENTIAL.pattern})\b"
    rf"|^KeyError: '({_NAME})'"
    r"|^(\w+)\n +[Ff]ield required",  # pydantic-settings names the field, in any case
    re.MULTILINE,
)
_READ = re.compile(
    rf"""(?:environ(?:\.get)?[\[(]|[gG]etenv\(|env::var\(|envvar=|\benv(?:\.get\(|\[))\s*["']({_NAME})["']"""
    rf"|\benv\.({_NAME})\b"
)
# Rust's error for a missing variable does not name it.
_UNWRAPPED = re.compile(rf'env::var\("({_NAME})"\)\s*(?:\?|\.expect\(|\.unwrap\(\))')
# A request cannot be made without such a setting, though no error may name it.
_NAME_WITHOUT_DEFAULT = (
    r"""(?:getenv\(["']|environ\.get\(["']|\benv\.)([A-Z_]*(?:MODEL|DEPLOYMENT|API_VERSION)[A-Z_]*)"""
    r"""\b(?!["'],|\S* (?:or|\|\||\?\?) )"""
)
_DOTENV_LINE = re.compile(rf"(?m)^[ \t]*(#?)[ \t]*(?:export +)?({_NAME})[ \t]*=[ \t]*(.*)")
_DOTENV_FILES = (
    ".env.example",
    ".env.sample",
    ".env.template",
    "env.example",
    ".env.local.example",
)
# Read as text, since a README's JSON is seldom valid.
_README_ENV = re.compile(r'"env"\s*:\s*\{((?:"[^"\n]*"|[^"}])*)\}')
_README_ENTRY = re.compile(rf'"({_NAME})"\s*:\s*"([^"\n]*)"')
# A render has its own values for these, or they would hide tools or move the server.
_LEFT_ALONE = re.compile(
    r"(?!.*MODEL)(OPENAI|ANTHROPIC|GEMINI|AWS|LANGSMITH|LANGCHAIN|LANGFUSE|OTEL|SENTRY|NODE|UV)_.*"
    r"|GOOGLE_(API_KEY|APPLICATION_CREDENTIALS|CLOUD_.*|GENAI_.*)|PYTHON.*|PATH|HOME"
    r"|(.*(MCP|SERVER|HTTP|APP|API)_)?PORT|(.*(MCP|HTTP|APP)_)?HOST"
    r"|.*(PROXY|TRANSPORT|READ_?ONLY|DISABLE|TOOLS|LOG_|DEBUG|VERBOSE|_FILE|_PATH|_DIR).*"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|PAT$")
# A word, a number, a pair such as 1:2, or a list of them. With a dot it could be a host.
_HARMLESS_EXAMPLE = re.compile(
    r"(?i)(?!your|my|xxx)[a-z0-9][\w-]{0,19}(,[\w-]{1,20})*|\d[\d:,]*|\d\.\d+"
)
_MODEL_EXAMPLE = re.compile(r"(?i)(?!.*(your|model|name|here))([\w-]+[:/]){0,2}[a-z][\w.:-]+")
# Frameworks choose the provider by the model's name. Each has the signs of its provider in source.
_MODELS = {
    "gpt-4o": "(?i)openai",
    "gemini-2.5-flash": r"(?i)gemini|google\W(adk|genai)",
    "claude-sonnet-4-6": "(?i)anthropic",
}
_READ_TOGETHER = re.compile(r"\{([^{}]{1,1000})\}\s*=\s*(?:process|Bun)\.env\b")


class Settings(NamedTuple):
    """What a project's files say of the variables that it wants."""

    documented: Sequence[Mapping[str, str]] = ()
    """Sets of dummy values to try in turn, the fewest first."""
    read: Collection[str] = ()
    """The names that its source reads."""
    model: str = ""
    """For a setting that names a model, and has no example."""

    @property
    def all_documented(self) -> dict[str, str]:
        return dict(ChainMap(*map(dict, self.documented)))

    def asked_for(self, output: str) -> dict[str, str]:
        """Those that a failed program names."""
        names = ["".join(groups).upper() for groups in _ASKED_FOR.findall(output)]
        names += [name for name in re.findall(_NAME, output) if name in self.read]
        return {
            name: self.all_documented.get(name) or _value(name, "", self.model)
            for name in names
            if not name.startswith(("ERR_", "DRIFT_"))
        }


def settings_of(project: SourceProject) -> Settings:
    if project.language == "none":  # an `mcp-config` file gives its servers their own
        return Settings()
    source = "\n".join(map(project.text, project.files))
    read = [name for name in variables_read(source) if not _LEFT_ALONE.fullmatch(name)]
    model = max(_MODELS, key=lambda model: len(re.findall(_MODELS[model], source)))
    return Settings(_documented(project, model), read, model)


def variables_read(source: str) -> list[str]:
    names = ["".join(groups) for groups in _READ.findall(source)]
    names += re.findall(_NAME, " ".join(_READ_TOGETHER.findall(source)))
    if "parse(process.env" in source.replace("safeP", "p"):
        names += re.findall(rf"\b({_NAME}): z\b", source)
    return list(dict.fromkeys(names))


def _documented(project: SourceProject, model: str) -> list[dict[str, str]]:
    """A real `.env` is never read."""
    found: list[dict[str, str]] = []
    for examples in _examples(project):
        settings = {
            name: _value(name, example, model)
            for name, example in examples.items()
            if not _LEFT_ALONE.fullmatch(name)
        }
        if settings and settings not in found:
            found.append(settings)
    return found


def _examples(project: SourceProject) -> Iterator[Mapping[str, str]]:
    # https://github.com/modelcontextprotocol/registry/blob/main/docs/reference/server-json
    manifest = document(project.revision, project.path("server.json"))
    declared = {}
    for package in array(manifest, "packages"):
        for variable in array(package, "environmentVariables") + array(
            package, "environment_variables"
        ):
            if re.fullmatch(_NAME, str(dig(variable, "name"))):
                declared[variable["name"]] = str(variable.get("default", ""))
    yield declared
    readme = _nearest(project, ("README.md", "readme.md", "Readme.md"))
    yield dict(_README_ENTRY.findall(" ".join(_README_ENV.findall(readme)[:1])))
    lines = _assignments(_nearest(project, _DOTENV_FILES) or _beside_source(project, _DOTENV_FILES))
    yield {name: value for comment, name, value in lines if not comment}
    yield {name: value for comment, name, value in lines if not comment or _is_credential(name)}
    yield {name: value for comment, name, value in _assignments(readme) if not comment}
    texts = list(map(project.text, project.files))
    fields = dict(_settings_fields(texts))
    names = [*variables_read("\n".join(texts)), *fields]
    credentials = [name for name in names if _is_credential(name) or name.endswith("DB_PORT")]
    credentials += re.findall(_NAME_WITHOUT_DEFAULT, "\n".join(texts))
    required = {name: example for name, example in fields.items() if example is not None}
    yield dict.fromkeys([*credentials, *_UNWRAPPED.findall("\n".join(texts))], "") | required


def copy_of_example(project: SourceProject, problem: str) -> str:
    """The command that makes a missing file such as config.yaml from config.example.yaml."""
    for path in project.revision.below(project.folder):
        example = project.relative(path)
        wanted = re.sub(r"[._-](example|sample|template)\b", "", example)
        name = posixpath.basename(wanted)
        is_missing = re.search(rf"(?i)(not ?found|ENOENT).*\b{re.escape(name)}", problem)
        if is_missing and not project.has(wanted) and not name.startswith(".env"):
            return shlex.join(["cp", example, wanted])
    return ""


def path_to_own_module(project: SourceProject, problem: str) -> dict[str, str]:
    """A module that Python did not find may be the project's own, in a folder such as src."""
    for name in re.findall(r"No module named '(\w+)'", problem):
        for file in project.files:
            if found := re.match(rf"(.+?)/{name}(\.py$|/)", file):
                return {"PYTHONPATH": found[1]}
    return {}


def _assignments(text: str) -> list[tuple[str, str, str]]:
    """Each line's comment sign if it has one, its name and its value."""
    return [
        (comment, name, value.split(" #")[0].strip(" \t\\\"'"))
        for comment, name, value in _DOTENV_LINE.findall(text.replace("\r", "\n"))
    ]


def _settings_fields(texts: list[str]) -> Iterator[tuple[str, str | None]]:
    """The variables of pydantic-settings, each with an example if it has no default."""
    for text in texts:
        for body in re.findall(r"(?m)^class \w+\(.*BaseSettings.*\n((?:[ \t].*\n?|\r?\n)*)", text):
            prefix = "".join(re.findall(r"""env_prefix["']?\s*[=:]\s*["'](\w+)""", body)[:1])
            for name, kind in re.findall(r"(?m)^    (\w+): ([^#\r\n]+)", body):
                example = "1" if kind.strip() in ("int", "float", "bool") else ""
                yield (prefix + name).upper(), None if "=" in kind else example


def _nearest(project: SourceProject, names: tuple[str, ...]) -> str:
    paths = starmap(join, product(ancestors(project.folder), names))
    return next(filter(None, map(project.revision.text, paths)), "")


def _beside_source(project: SourceProject, names: tuple[str, ...]) -> str:
    """ADK keeps each agent's settings in that agent's folder."""
    folders = dict.fromkeys(map(parent, project.files))
    return "\n".join(map(project.text, starmap(join, product(folders, names))))


def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(name))


def _value(name: str, example: str, model: str) -> str:
    """A switch, a region or a model keeps its example. An address or a secret never does."""
    is_sensitive = _is_credential(name) or _SECRET.search(name) or name.endswith("PORT")
    is_sensitive = is_sensitive and not name.endswith(("MODEL_ID", "TOKENS"))
    harmless = _MODEL_EXAMPLE if "MODEL" in name else _HARMLESS_EXAMPLE
    if not is_sensitive and harmless.fullmatch(example):
        return example
    if re.search("MODEL(_NAME|_ID)?$", name):
        return "text-embedding-3-small" if "EMBED" in name else model
    return dummy_value(name, example)
