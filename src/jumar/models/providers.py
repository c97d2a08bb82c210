"""The providers, ours and the user's."""

from msgspec import Struct
from msgspec.structs import replace

from jumar.core.protocols.model_settings import APIS, EndpointSettings, ModelSettings
from jumar.models.adapters.quirks import Quirks
from jumar.util.errors import UsageError


class Provider(Struct, frozen=True):
    name: str
    wire: str
    url: str
    url_variable: str
    key_variable: str
    aliases: dict[str, str] = {}
    family: str = ""
    """A pattern for the ids that the aliases belong among."""
    dialect: Quirks = Quirks()
    self_hosted: bool = False
    """A program that users run themselves: it needs no key, and costs nothing."""
    like: str = ""
    given: EndpointSettings = EndpointSettings()

    @property
    def kind(self) -> str:
        return self.like or self.name

    @property
    def default_model(self) -> str | None:
        return self.given.aliases.get("sonnet") or self.aliases.get("sonnet")


def _tiers(sonnet: str, opus: str, haiku: str, fable: str = "") -> dict[str, str]:
    return {"sonnet": sonnet, "opus": opus, "haiku": haiku, "fable": fable or opus}


def _by_template(**to_continue: bool) -> Quirks:
    on, off = ({"chat_template_kwargs": {"enable_thinking": value}} for value in (True, False))
    return Quirks(thinking_on=on, thinking_off=off, prefill={**off, **to_continue})


# In the order in which their keys are looked for. Each alias is the newest of its kind with a known price.
PROVIDERS = (
    Provider(
        name="anthropic",
        wire="messages",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variable="ANTHROPIC_API_KEY",
        aliases=_tiers("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5", "claude-fable-5-2"),
        family="claude-",
    ),
    Provider(
        name="openai",
        wire="chat",  # Responses at OpenAI's own host
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variable="OPENAI_API_KEY",
        aliases=_tiers("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"),
        family=r"gpt-\d|o\d",
    ),
    Provider(
        name="gemini",
        wire="gemini",
        url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variable="GEMINI_API_KEY",
        aliases=_tiers("gemini-4-hydrogen", "gemini-4-carbon", "gemini-3.5-flash-lite"),
        family="gemini-",
    ),
    Provider(
        name="openrouter",
        wire="chat",
        url="https://openrouter.ai/api/v1",
        url_variable="OPENROUTER_BASE_URL",
        key_variable="OPENROUTER_API_KEY",
        aliases=_tiers(
            "anthropic/claude-sonnet-5.5", "anthropic/claude-opus-5.5", "anthropic/claude-haiku-5.5"
        ),
        family="anthropic/",
        dialect=Quirks(
            effort_in_object=True,
            thinking_on={"reasoning": {"enabled": True}},
            thinking_off={"reasoning": {"enabled": False}},
            by_model={"anthropic/": {"cache_control": {"type": "ephemeral"}}},
            reports_cost=True,
        ),
    ),
    Provider(
        name="deepseek",
        wire="chat",
        url="https://api.deepseek.com",
        url_variable="DEEPSEEK_BASE_URL",
        key_variable="DEEPSEEK_API_KEY",
        aliases=_tiers("deepseek-flash", "deepseek-v4-pro", "deepseek-flash"),
        family="deepseek-(flash|chat|reasoner|v[4-9])",
        dialect=Quirks(
            schema="json_object",
            thinking_on={"thinking": {"type": "enabled"}},
            thinking_off={"thinking": {"type": "disabled"}},
            with_every_reply={"reasoning_content": ""},
        ),
    ),
    Provider(
        name="ollama",
        wire="ollama",
        url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        key_variable="OLLAMA_API_KEY",
        dialect=Quirks(prefill={"think": False}),
        self_hosted=True,
    ),
    Provider(
        name="vllm",
        wire="chat",
        url="http://127.0.0.1:8000/v1",
        url_variable="VLLM_BASE_URL",
        key_variable="VLLM_API_KEY",
        dialect=_by_template(continue_final_message=True, add_generation_prompt=False),
        self_hosted=True,
    ),
    Provider(
        name="lmstudio",
        wire="chat",
        url="http://127.0.0.1:1234/v1",
        url_variable="LMSTUDIO_BASE_URL",
        key_variable="LMSTUDIO_API_KEY",
        self_hosted=True,
    ),
    Provider(
        name="llamacpp",
        wire="chat",
        url="http://127.0.0.1:8080/v1",
        url_variable="LLAMACPP_BASE_URL",
        key_variable="LLAMA_API_KEY",
        dialect=_by_template(),
        self_hosted=True,
    ),
)


def known_providers(settings: ModelSettings) -> dict[str, Provider]:
    ours = {provider.name: provider for provider in PROVIDERS}
    providers = dict(ours)
    for name, given in settings.endpoints.items():
        if given.like is not None and given.like not in ours:
            raise UsageError(f"providers.{name}.like is {given.like!r}. Use one of {', '.join(ours)}.")
        if given.api not in (None, *APIS):
            raise UsageError(f"providers.{name}.api is {given.api!r}. Use one of {', '.join(APIS)}.")
        # A provider of the user's own is sent no key but the one that they name for it.
        provider = ours.get(name) or Provider(name, "chat", "", "", "")
        if like := ours.get(given.like or ""):
            provider = replace(
                provider, like=like.name, wire=like.wire, dialect=like.dialect, self_hosted=like.self_hosted
            )
        key_variable = given.api_key_env or provider.key_variable
        providers[name] = replace(provider, given=given, key_variable=key_variable)
    return providers
