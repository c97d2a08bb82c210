"""From what a person or an agent's file calls a model, or from the keys at hand, to `provider/name`."""

import re
from collections.abc import Mapping

from jumar.core.protocols.model_settings import ALIASES, ModelSettings
from jumar.models.endpoint import given_key, given_url, setting
from jumar.models.providers import Provider, known_providers
from jumar.util.errors import UsageError

EMBEDDED = "local/default"
_SAME = ("inherit", "default")
_OTHER_ALIASES = {"opusplan": "opus", "best": "opus"}
_STAND_IN = "in place of"
_AT_BEDROCK = r"^(?:[\w-]+\.)?anthropic\.(claude-.+?)(?:-v\d+(?::\d+)?)?$"


def choose_model(
    name: str | None,
    environ: Mapping[str, str],
    settings: ModelSettings | None = None,
    *,
    current: str | None = None,
) -> tuple[str, str]:
    """The `provider/name` to use, and why.

    With `current`, the model in use, a name without a provider never leads to one that is not set up.
    """
    return _Chooser(environ, known_providers(settings or ModelSettings()), current).choose(name)


def choose_from_settings(
    name: str, source: str, environ: Mapping[str, str], settings: ModelSettings
) -> tuple[str, str]:
    """A settings file may be shared with people who have other keys, so its model may get a stand-in."""
    chosen, why = choose_model(name, environ, settings, current=choose_model(None, environ, settings)[0])
    return chosen, f"from {source}, {why}" if why.startswith(_STAND_IN) else f"from {source}"


class _Chooser:
    def __init__(self, environ: Mapping[str, str], providers: dict[str, Provider], current: str | None):
        self._environ, self._providers, self._current = environ, providers, current

    def choose(self, given: str | None) -> tuple[str, str]:
        if given is None:
            return self._usual()
        name = re.sub(r"(?i)\[1m\]$", "", given.strip())  # Claude Code's mark for the large window
        word = _OTHER_ALIASES.get(name.lower(), name.lower())
        if "/" in name:
            return self._qualified(name), "as given"
        if word in _SAME:
            return self._usual()
        if word in ALIASES:
            return self._alias(word), f"for {word}"
        if word == "local":
            return EMBEDDED, "as given"
        if word in self._providers:
            return self._qualified(f"{word}/{self._providers[word].default_model or ''}"), f"for {word}"
        return self._bare(name)

    def _usual(self) -> tuple[str, str]:
        if self._current:
            return self._current, "the model in use"
        for provider in self._providers.values():
            if (variable := given_key(provider, self._environ)) and provider.default_model:
                return f"{provider.name}/{self._named(provider, 'sonnet')}", f"{variable} is set"
        return EMBEDDED, "no API key is set"

    def _qualified(self, name: str) -> str:
        prefix, _, model = (part.strip() for part in name.partition("/"))
        if prefix.lower() not in (*self._providers, "local"):
            raise UsageError(
                f"There is no provider {prefix!r}. {self._listed()} Add your own under providers in the "
                "settings, or set OPENAI_BASE_URL and use openai/<its name for the model>."
            )
        if not model or not model.isprintable():
            raise UsageError(f"{name!r} names no model. Write the model's name after the slash.")
        if (provider := self._providers.get(prefix.lower())) and model in ALIASES:
            model = self._named(provider, model) or model
        return f"{prefix.lower()}/{model}"

    def _alias(self, alias: str) -> str:
        usual = self._usual()[0]
        prefix, _, model = usual.partition("/")
        if (provider := self._providers.get(prefix)) is None:
            return usual
        if chosen := self._users_own(provider, alias):
            return f"{prefix}/{chosen}"
        # Another server may have only the one model, and another maker's is not what the user chose.
        whole_range = provider.name == "anthropic" or not given_url(provider, self._environ)
        if provider.aliases and whole_range and re.match(provider.family, model) and alias not in model:
            return f"{prefix}/{provider.aliases[alias]}"
        return usual

    def _bare(self, name: str) -> tuple[str, str]:
        providers = self._providers.values()
        servers = [one for one in providers if given_url(one, self._environ)]
        gateways = [one for one in servers if not one.self_hosted]
        if not gateways:  # only a gateway could know Bedrock's or Vertex's form of an id
            name = re.sub(r"^(claude-.+)@(\d{8})$", r"\1-\2", re.sub(_AT_BEDROCK, r"\1", name))
        makers = (one for one in providers if one.family and re.match(one.family, name) and ":" not in name)
        maker = next(makers, None)
        if maker and (given_key(maker, self._environ) or given_url(maker, self._environ)):
            return self._qualified(f"{maker.name}/{name}"), "as given"
        if maker:
            servers = gateways if self._current in (None, EMBEDDED) else []
        elif self._current:
            prefix = self._current.partition("/")[0]
            in_use = [one for one in providers if one.name == prefix and (one.self_hosted or one in servers)]
            servers = in_use or servers
        if not servers and not maker and re.fullmatch(r"[\w.-]+:[\w.-]+", name):
            servers = [self._providers["ollama"]]
        if name and len(servers) == 1:
            return self._qualified(f"{servers[0].name}/{name}"), "as given"
        if maker is None:
            raise UsageError(
                f"The model {name!r} names no provider. Write provider/name, or one of "
                f"{', '.join(ALIASES)}. {self._listed()}"
            )
        alias = next((alias for alias in ALIASES if alias in name), None)
        if self._current or (alias and self._usual()[0] != EMBEDDED):
            stand_in = self._alias(alias) if alias else self._usual()[0]
            return stand_in, f"{_STAND_IN} {name}, since {maker.key_variable} is not set"
        return self._qualified(f"{maker.name}/{name}"), "as given"

    def _named(self, provider: Provider, alias: str) -> str | None:
        return self._users_own(provider, alias) or provider.aliases.get(alias)

    def _users_own(self, provider: Provider, alias: str) -> str | None:
        variable = f"ANTHROPIC_DEFAULT_{alias.upper()}_MODEL" if provider.name == "anthropic" else ""
        return provider.given.aliases.get(alias) or setting(self._environ, variable).removesuffix("[1m]")

    def _listed(self) -> str:
        return f"The providers are {', '.join(self._providers)} and local."
