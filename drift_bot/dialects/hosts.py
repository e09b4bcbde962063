"""Who gets a request. A rule belongs to a host, and not to everyone who copies its API."""

import re

import msgspec

from drift_bot.block import Form, first, read_table


class Host(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of hosts.toml."""

    name: str
    address: str = "(?!)"
    """A pattern for its host names. The default matches nothing."""
    hints: str = "(?!)"
    """A pattern for what else names it: a provider in the config, a path, or a body's version."""
    apis: tuple[str, ...] = ()
    """Those whose rules it is known to enforce as their makers wrote them."""
    makers: tuple[str, ...] = ()
    """Whose models it serves, if not everybody's."""
    is_platform: bool = False
    """A cloud platform, which gets a maker's new features late or never."""
    refused_betas: tuple[str, ...] = ()
    """The names of the betas that it is known to refuse start with these."""
    translates: bool = False
    """In other APIs it drops what it does not know, and hands the tools on to the model's maker."""
    own_chat: str | None = None
    """The name of the definition of its copy of Chat Completions, if its SDK gives one."""


HOSTS: list[Host] = read_table("dialects/hosts.toml", dict[str, list[Host]])["hosts"]
MODELS = read_table("dialects/models.toml")

_UNKNOWN = Host("the model's host")
# Many servers copy these, so the API alone does not say who gets the request.
_COPIED_APIS = ("anthropic", "openai-chat", "openai-responses")
_SELF_HOSTED = ("vllm:", "hosted_vllm:", "sglang:", "ollama:")


class Destination(msgspec.Struct, frozen=True):
    """Where a request goes, as far as can be told."""

    host: Host
    api: str
    model: str
    """In lower case, and empty if none is named."""
    maker: str | None
    is_captured: bool
    """The request's path is known, which tells a platform from the maker's own host."""

    @property
    def has_known_rules(self) -> bool:
        return self.api in self.host.apis

    @property
    def is_translated(self) -> bool:
        """The host rewrites the request in another API, so this API's own rules do not apply."""
        return self.host.translates and not self.has_known_rules


def maker_of(model: str | None) -> str | None:
    """Say who made a model, given as "provider:name" or a bare name, if its name tells."""
    name = (model or "").strip().lower()
    return next((maker for pattern, maker in MODELS["makers"] if re.search(pattern, name)), None)


def destination_of(api: str, form: Form | None, configured: str | None) -> Destination:
    """Work out which host and model get a request.

    `configured` is the model in the user's config, which may also name its provider.
    """
    sent = _model_in(form) if form else ""
    configured = (configured or "").strip().lower()
    if maker_of(sent) and sent not in configured:
        configured = ""  # The config is about another of the program's models.
    # A name such as an Azure deployment's tells nothing, and then the config's is used.
    model = sent
    if configured and not maker_of(sent):
        model = configured
    address = form and form.request.host
    host = first(each for each in HOSTS if re.search(each.address, address or ""))

    if api in _COPIED_APIS and configured.startswith(_SELF_HOSTED):
        host = Host("your server")
    elif address and not host and api != "ollama":  # Ollama runs at any address.
        host = Host(address)
    elif not host or not _serves(host, model) or api == "ollama":
        # We saw no address, or one that production cannot be using for this model.
        host = _inferred_host(api, form, configured)
    if not _serves(host, model):
        host = _UNKNOWN
    return Destination(host, api, model, maker_of(model), is_captured=bool(form and form.path))


def _model_in(form: Form) -> str:
    """Give the request's model in lower case, as its maker would name it."""
    # Azure goes by the deployment in the path, whose name is often the model's without its dot.
    deployment = form.path.partition("/openai/deployments/")[2].partition("/")[0]
    name = re.sub(r"gpt-5-?(\d)\b", r"gpt-5.\1", (form.model or deployment).lower())
    # A fine-tuned model is named "ft:gpt-4o:acme:any-name:id".
    if name.startswith("ft:"):
        return name.split(":")[1]
    return name


def _inferred_host(api: str, form: Form | None, configured: str) -> Host:
    # The hints are searched as one text: "bedrock:claude /model/x/invoke bedrock-2023-05-31".
    hints = configured
    if form:
        hints += f" {form.path} {form.body.get('anthropic_version')}"
    for host in HOSTS:
        if re.search(host.hints, hints) and (api in host.apis or host.translates):
            return host
    if api in _COPIED_APIS and form and "/" in (form.model or ""):
        return _UNKNOWN  # "maker/model" is how gateways name a model.
    # With nothing else to go by, the request is for the API's own maker.
    return first(host for host in reversed(HOSTS) if api in host.apis) or _UNKNOWN


def _serves(host: Host, model: str) -> bool:
    return not host.makers or not model or (maker_of(model) or "unnamed") in host.makers


def platform_of(form: Form) -> str | None:
    """Name the cloud platform as a config does. Its prices differ from the maker's own."""
    version = str(form.body.get("anthropic_version"))
    if "/publishers/" in form.path or version.startswith("vertex"):
        return "vertex"
    if "/model/" in form.path or "modelId" in form.body or version.startswith("bedrock"):
        return "bedrock"
    return None
