"""Who gets a request. A rule belongs to a host, and not to everyone who copies its API."""

import re
from dataclasses import dataclass, field

from drift_bot.block.form import Form


@dataclass(frozen=True)
class Host:
    name: str
    address: str = "(?!)"
    """A pattern for its host names."""
    hints: str = "(?!)"
    """A pattern for what else names it: a provider in the config, a path, or a body's version."""
    apis: tuple[str, ...] = ()
    """Those whose rules it is known to enforce as their makers wrote them."""
    makers: tuple[str, ...] = ()
    """Whose models it serves, if not everybody's."""
    is_platform: bool = False
    """A cloud platform, which gets a maker's new features late or never."""
    translates: bool = False
    """In other APIs it drops what it does not know, and hands the tools on to the model's maker."""
    own_chat: str | None = None
    """The name of the definition of its copy of Chat Completions, if its SDK gives one."""


_OPENAI_APIS = ("openai-chat", "openai-responses")
# The platforms come first, so that the last host with an API is the one that made it.
HOSTS = (
    Host(
        "Bedrock",
        address=r"^(vpce.*\.)?bedrock-(runtime|mantle)",
        hints=r"^bedrock| bedrock-\d| /model/",
        apis=("bedrock", "anthropic"),
        is_platform=True,
    ),
    Host(
        "Vertex AI",
        address=r"aiplatform.*\.googleapis\.com$",
        hints=r"^(google-)?vertex| vertex-\d|/publishers/",
        apis=("gemini", "gemini-interactions", "anthropic"),
        is_platform=True,
    ),
    Host(
        "Azure",
        address=r"\.(openai|services\.ai|cognitiveservices)\.azure\.(com|us)$",
        hints=r"^azure|/openai/deployments/",
        apis=(*_OPENAI_APIS, "anthropic"),
        makers=("OpenAI", "Anthropic", "unnamed"),
        is_platform=True,
    ),
    Host("OpenRouter", address=r"(^|\.)openrouter\.ai$", hints=r"^openrouter", translates=True),
    Host("the AI Gateway", r"^ai-gateway\.vercel\.sh$", apis=("ai-gateway",), translates=True),
    Host(
        "Anthropic",
        address=r"^api\.anthropic\.com$|^aws-external-anthropic\.",
        apis=("anthropic",),
        makers=("Anthropic",),
        translates=True,  # its copy of Chat Completions ignores `strict`, and much else
    ),
    Host("OpenAI", address=r"(^|\.)api\.openai\.com$", apis=_OPENAI_APIS, makers=("OpenAI",)),
    Host(
        "Gemini", r"^generativelanguage\.googleapis\.com$", apis=("gemini", "gemini-interactions")
    ),
    Host("Cohere", address=r"^api\.cohere\.(com|ai)$", apis=("cohere", "cohere-v1")),
    Host(
        "Mistral",
        address=r"^api\.mistral\.ai$",
        apis=("mistral-conversations",),
        own_chat="mistral-chat",
    ),
    Host("Groq", address=r"^api\.groq\.com$", own_chat="groq-chat"),
    Host("Ollama", apis=("ollama",)),
    Host("MCP clients", apis=("mcp",), translates=True),
)

_UNKNOWN = Host("the model's host")
_COPIED_APIS = ("anthropic", *_OPENAI_APIS)
_SELF_HOSTED = re.compile(r"(hosted_)?vllm:|sglang:|ollama:")
# In order: a model's own name says more than the provider before it.
_MAKERS = (
    ("Anthropic", r"claude"),
    ("Gemini", r"gemini"),
    ("other", r"gpt-oss|llama|qwen|deepseek|[mx]istral|grok|kimi|glm|gemma|\bnova\b|vllm"),
    ("OpenAI", r"gpt-|\bo\d\b|codex|computer-use|^(openai|azure)\b"),
    ("Anthropic", r"^anthropic\b"),
)


@dataclass(frozen=True)
class Destination:
    host: Host
    api: str
    model: str
    """In lower case, and empty if none is named."""
    is_captured: bool = field(default=False, compare=False)
    """The request's path is known, which tells a platform from the maker's own host."""

    @property
    def maker(self) -> str | None:
        return maker_of(self.model)

    @property
    def has_known_rules(self) -> bool:
        return self.api in self.host.apis

    @property
    def is_translated(self) -> bool:
        """The host rewrites the request in another API, so this API's own rules do not apply."""
        return self.host.translates and not self.has_known_rules


def maker_of(model: str | None) -> str | None:
    """`model` is "provider:name" or a bare name. None if it does not say who made it."""
    name = (model or "").strip().lower()
    return next((maker for maker, pattern in _MAKERS if re.search(pattern, name)), None)


def destination_of(api: str, form: Form | None, configured: str | None) -> Destination:
    """`configured` is the model in the user's config, which may also name its provider."""
    sent = _model_in(form) if form else ""
    configured = (configured or "").strip().lower()
    if maker_of(sent) and sent not in configured:
        configured = ""  # it is about another of the program's models
    model = sent if maker_of(sent) else configured or sent
    address = form and form.request.host
    named = next((host for host in HOSTS if re.search(host.address, address or "")), None)

    if api == "ollama":  # at any address
        host = _inferred_host(api, form, configured, model)
    elif _SELF_HOSTED.match(configured) and api in _COPIED_APIS:
        host = Host("your server")
    elif address and not named:
        host = Host(address)
    elif named and _serves(named, model):
        host = named
    else:
        # We saw no address, or one that production cannot be using for this model.
        host = _inferred_host(api, form, configured, model)
    return Destination(host, api, model, is_captured=bool(form and form.request.path))


def _model_in(form: Form) -> str:
    """In lower case, and as its maker would name it."""
    # Azure goes by the deployment in the path, whose name is often the model's without its dot.
    deployment = re.search(r"/openai/deployments/([^/]+)", form.request.path or "")
    name = (form.model or (deployment[1] if deployment else "")).lower()
    name = re.sub(r"gpt-5-?(\d)\b", r"gpt-5.\1", name)
    if name.startswith("ft:"):  # "ft:gpt-4o:acme:any-name:id"
        return name.split(":")[1]
    return name


def _inferred_host(api: str, form: Form | None, configured: str, model: str) -> Host:
    hints = configured
    if form:
        hints += f" {form.request.path} {form.body.get('anthropic_version')}"
    for host in HOSTS:
        if re.search(host.hints, hints) and (api in host.apis or host.translates):
            return host if _serves(host, model) else _UNKNOWN
    if api in _COPIED_APIS and form and "/" in (form.model or ""):
        return _UNKNOWN  # "maker/model" is how gateways name a model
    for host in reversed(HOSTS):
        if api in host.apis:
            return host if _serves(host, model) else _UNKNOWN
    return _UNKNOWN


def _serves(host: Host, model: str) -> bool:
    return not host.makers or not model or (maker_of(model) or "unnamed") in host.makers


def platform_of(form: Form) -> str | None:
    """As a config names it. Its prices differ from the maker's own."""
    path, version = form.request.path or "", str(form.body.get("anthropic_version"))
    if "/publishers/" in path or version.startswith("vertex"):
        return "vertex"
    if "/model/" in path or "modelId" in form.body or version.startswith("bedrock"):
        return "bedrock"
    return None
