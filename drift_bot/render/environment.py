"""The variables that make a render repeatable, and keep it away from every provider."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from drift_bot.core.config.model import LOOPBACK, Target
from drift_bot.dialects import MODEL_PATHS
from drift_bot.render.probe import notes
from drift_bot.render.sources.serve import port_for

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
# What each client expects after the stand-in's address.
_BASE_URLS = {
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_API_URL": "",
    "ANTHROPIC_API_BASE": "",
    "ANTHROPIC_BEDROCK_BASE_URL": "",
    "ANTHROPIC_VERTEX_BASE_URL": "/v1",
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "DEEPSEEK_API_BASE": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
    "AWS_BEDROCK_RUNTIME_ENDPOINT": "",
}
# The variables that the probes hide from the SDKs, and where the SDKs then send their requests.
_HIDDEN_URLS = (
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    *("OPENAI_BASE_URL", "OPENAI_API_BASE", "DEEPSEEK_API_BASE", "GOOGLE_GEMINI_BASE_URL"),
)
_PROVIDER_HOSTS = (
    "api.anthropic.com",
    "api.openai.com",
    "api.deepseek.com",
    "generativelanguage.googleapis.com",
    "ai-gateway.vercel.sh",
)
# Setting one of these makes some clients choose Azure, so they are only ever replaced.
_OPT_IN_URLS = ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")
_CLOUD = {
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "CLOUD_ML_REGION": "us-east5",
    "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
    "GOOGLE_CLOUD_PROJECT": "dummy",
}


def environment(
    tree_env: Mapping[str, str], target: Target, *, seed: int, scratch: Path, stand_in: str
) -> dict[str, str]:
    base_urls = {name: stand_in + suffix for name, suffix in _BASE_URLS.items()}
    env = {**tree_env, **_KEYS, **_QUIET, **base_urls}
    env |= {name: tree_env.get(name, value) for name, value in target.env.items()}
    env["DRIFT_BOT_STAND_IN"] = stand_in
    direct = ["127.0.0.1"]
    if target.serve:
        env["PORT"] = env["DRIFT_BOT_PORT"] = str(port_for(target))
        direct.append("localhost")
    if target.sees_requests:
        usual_urls = _usual_urls(env)
        own_hosts = (urlsplit(url).hostname for url in usual_urls.values() if url)
        hosts = [*_PROVIDER_HOSTS, *filter(None, own_hosts)]
        direct += hosts
        env = {**_CLOUD, **_google_login(scratch, stand_in), **env, **base_urls}
        env |= {name: stand_in for name in _OPT_IN_URLS if name in env}
        env["DRIFT_BOT_CAPTURE_PATHS"] = MODEL_PATHS
        env["DRIFT_BOT_PROVIDER_HOSTS"] = ",".join(hosts)
        env["DRIFT_BOT_USUAL_URLS"] = json.dumps(usual_urls)
    # A target that fixes its hash seed in production is as stable as it then measures.
    env["PYTHONHASHSEED"] = target.env.get("PYTHONHASHSEED", str(seed))
    env["DRIFT_BOT_OUT"] = str(scratch / "out.json")
    env[notes.VARIABLE] = str(scratch)
    preload = json.dumps(str(PROBE / "preload.cjs"), ensure_ascii=False)
    _prepend(env, "NODE_OPTIONS", f"--require {preload}", " ")
    if target.sees_requests and " " not in str(PROBE):  # Bun splits this at every space
        _prepend(env, "BUN_OPTIONS", f"--preload={PROBE / 'preload.cjs'}", " ")
    _prepend(env, "PYTHONPATH", str(PROBE / "startup"), os.pathsep)
    if any(name.lower().endswith("_proxy") for name in env):
        bypassed = env.get("no_proxy") or env.get("NO_PROXY")
        env["no_proxy"] = env["NO_PROXY"] = ",".join(filter(None, [*direct, bypassed]))
    return env


def _usual_urls(env: Mapping[str, str]) -> dict[str, str | None]:
    """What an SDK finds in each variable: nothing, or the target's own remote address.

    A variable that the target points at this machine is left out, and so shows the stand-in.
    """
    urls: dict[str, str | None] = {}
    for name in _HIDDEN_URLS:
        if env[name].startswith(env["DRIFT_BOT_STAND_IN"]):
            urls[name] = None
        elif re.match(rf"https?://(?!{LOOPBACK})[\w.-]+(:\d+)?(/|$)", env[name]):
            urls[name] = env[name]
    return urls


def _prepend(env: dict[str, str], name: str, value: str, separator: str) -> None:
    env[name] = separator.join(filter(None, [value, env.get(name)]))


def _google_login(scratch: Path, stand_in: str) -> dict[str, str]:
    """Vertex clients fetch a token first. This kind of credential names where, and has no key."""
    (scratch / "subject-token").write_text("dummy")
    credentials = {
        "type": "external_account",
        "audience": "dummy",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{stand_in}/token",
        "credential_source": {"file": str(scratch / "subject-token")},
    }
    (scratch / "google.json").write_text(json.dumps(credentials))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(scratch / "google.json")}
