"""The variables of a run: dummy keys, no telemetry, and what makes it repeatable."""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from drift_bot.core import limits, secrets
from drift_bot.core.config.model import Target
from drift_bot.render.dummies import NOWHERE
from drift_bot.render.probe import notes
from drift_bot.render.rendering import Seeds

PROBE = Path(__file__).parent / "probe"

_KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-dummy",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    **dict.fromkeys(
        (
            f"{provider}_API_KEY"
            for provider in (
                *("OPENAI", "GEMINI", "GOOGLE", "GOOGLE_GENERATIVE_AI", "DEEPSEEK", "OPENROUTER"),
                *("GROQ", "MISTRAL", "XAI", "TOGETHER", "FIREWORKS", "AI_GATEWAY", "TAVILY"),
            )
        ),
        "sk-dummy",
    ),
}
_QUIET = {
    "DO_NOT_TRACK": "1",
    "NO_COLOR": "1",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NEXT_TELEMETRY_DISABLED": "1",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "CHECKPOINT_DISABLE": "1",  # Prisma
    "MASTRA_TELEMETRY_DISABLED": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
    "NO_UPDATE_NOTIFIER": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "METADATA_SERVER_DETECTION": "none",
}
# For each variable, the provider's usual host and what clients expect after it.
_BASE_URLS = {
    "ANTHROPIC_BASE_URL": ("api.anthropic.com", ""),
    "ANTHROPIC_API_URL": ("api.anthropic.com", ""),
    "ANTHROPIC_API_BASE": ("api.anthropic.com", ""),
    "ANTHROPIC_BEDROCK_BASE_URL": ("bedrock-runtime.us-east-1.amazonaws.com", ""),
    "ANTHROPIC_VERTEX_BASE_URL": ("us-east5-aiplatform.googleapis.com", "/v1"),
    "OPENAI_BASE_URL": ("api.openai.com", "/v1"),
    "OPENAI_API_BASE": ("api.openai.com", "/v1"),
    "DEEPSEEK_API_BASE": ("api.deepseek.com", ""),
    "GOOGLE_GEMINI_BASE_URL": ("generativelanguage.googleapis.com", ""),
    "GOOGLE_VERTEX_BASE_URL": ("aiplatform.googleapis.com", ""),
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": ("bedrock-runtime.us-east-1.amazonaws.com", ""),
    "AWS_BEDROCK_RUNTIME_ENDPOINT": ("bedrock-runtime.us-east-1.amazonaws.com", ""),
}
BASE_URL_VARIABLE = re.compile("|".join(_BASE_URLS))
# Setting one of these makes some clients choose Azure, so only a dummy in one is ever replaced.
_AZURE_URLS = dict.fromkeys(
    ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"), ("dummy.openai.azure.com", "")
)
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("AWS_CA_BUNDLE", "DENO_CERT", "GIT_SSL_CAINFO", "HTTPLIB2_CA_CERTS"),
)
_NOT_SOURCE = (".git", "node_modules", ".venv", "venv", "target", "vendor")
_SOURCE_FILE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|php|(ba)?sh|ya?ml)")
_CLOUD = {
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "CLOUD_ML_REGION": "us-east5",
    "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
    "GOOGLE_CLOUD_PROJECT": "dummy",
}


def environment(
    tree_env: Mapping[str, str], target: Target, *, seeds: Seeds, scratch: Path, certificates: bytes
) -> dict[str, str]:
    """`scratch` takes the files that some of the variables name."""
    env = {**tree_env, **_KEYS, **_QUIET}
    env |= {name: tree_env.get(name, value) for name, value in target.env.items()}
    if target.sees_requests:
        env = {**_CLOUD, **_google_login(scratch), **env}
        env["DRIFT_BOT_CAPTURE"] = "1"
    (scratch / "certificates.pem").write_bytes(certificates)
    env |= dict.fromkeys(_CERTIFICATE_VARIABLES, str(scratch / "certificates.pem"))
    env.pop("SSL_CERT_DIR", None)
    # A proxy that `env` names for the install would carry model requests to the real provider.
    if any(name.lower().endswith("_proxy") for name in env):
        env["no_proxy"] = env["NO_PROXY"] = "*"

    # A target that fixes its hash seed in production is as stable as it then measures.
    env["PYTHONHASHSEED"] = target.env.get("PYTHONHASHSEED", str(seeds.hash))
    env[notes.SEED_VARIABLE] = str(seeds.random)
    env["DRIFT_BOT_OUT"] = str(scratch / "out.json")
    env[notes.VARIABLE] = str(scratch)
    preload = json.dumps(str(PROBE / "preload.cjs"), ensure_ascii=False)
    _prepend(env, "NODE_OPTIONS", f"--require {preload}", " ")
    if target.sees_requests and " " not in str(PROBE):  # Bun splits this at every space
        _prepend(env, "BUN_OPTIONS", f"--preload={PROBE / 'preload.cjs'}", " ")
    _prepend(env, "PYTHONPATH", str(PROBE / "startup"), os.pathsep)
    _prepend(env, "PATH", str(PROBE.with_name("caller")), os.pathsep)  # for drift-bot-call
    return env


def usual_base_urls(checkout: Path, target: Target) -> dict[str, str]:
    """Each provider's real address, in those variables that the project's own code reads.

    The rest stay unset, since some libraries build another request when one is set at all.
    """
    commands = f"{target.source[1]} {target.serve}"
    read = _base_urls_in_source(checkout) | set(BASE_URL_VARIABLE.findall(commands))
    urls = {}
    for name, (host, path) in (_BASE_URLS | _AZURE_URLS).items():
        is_wanted = _is_dummy(target.env[name]) if name in target.env else name in read
        if is_wanted:
            urls[name] = f"https://{host}{path}"
    return urls


def direct_base_urls(stand_in: str, target: Target) -> dict[str, str]:
    """For a client that cannot reach the stand-in at a provider's address."""
    azure = {name: value for name, value in _AZURE_URLS.items() if name in target.env}
    return {name: stand_in + path for name, (_, path) in (_BASE_URLS | azure).items()}


def _is_dummy(url: str) -> bool:
    return url == "dummy" or bool(re.match(rf"http://127\.0\.0\.1:{NOWHERE.port}(/|$)", url))


@lru_cache(maxsize=16)
def _base_urls_in_source(checkout: Path) -> frozenset[str]:
    """Less those that a committed .env file sets, since ours would take their place."""
    named: set[str] = set()
    set_by_project: set[str] = set()
    for folder, below, names in os.walk(checkout):
        below[:] = [name for name in below if name not in _NOT_SOURCE]
        for name in names:
            is_dotenv = secrets.is_dotenv_file(name)
            path = Path(folder, name)
            if not (is_dotenv or _SOURCE_FILE.fullmatch(name)) or not path.is_file():
                continue
            with path.open("rb") as file:
                data = file.read(limits.CONFIG_BYTES)
            if is_dotenv:
                set_by_project.update(secrets.read_dotenv(data))
            else:
                # In any case, as a settings class names its variables in lower case.
                text = data.upper()
                named.update(variable for variable in _BASE_URLS if variable.encode() in text)
    return frozenset(named - set_by_project)


def _prepend(env: dict[str, str], name: str, value: str, separator: str) -> None:
    env[name] = separator.join(filter(None, [value, env.get(name)]))


def _google_login(scratch: Path) -> dict[str, str]:
    """Vertex clients fetch a token first. This kind of credential needs no key to do so."""
    credentials = {
        "type": "authorized_user",
        **dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy"),
    }
    (scratch / "google.json").write_text(json.dumps(credentials))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(scratch / "google.json")}
