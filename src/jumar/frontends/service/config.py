"""The service's configuration and fixed limits."""

from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from jumar.crew.crew import Crew
from jumar.integrations.webhooks.endpoint import WebhookEndpoint
from jumar.options.config import SessionConfig

LIMITS = ("max_turns", "max_tokens", "max_seconds", "max_budget_usd")
MAX_BODY = 1 << 20
MAX_STREAMS = 500
MAX_PENDING_MESSAGES = 100
"""The most messages that may wait for one run's next step."""


class ServiceConfig(Struct, frozen=True, kw_only=True):
    """What the operator chose when starting `jumar serve`."""

    options: SessionConfig
    """The base options of every run. Their `environ` holds none of the service's secrets."""
    roots: tuple[Path, ...]
    token: str
    port: int
    warn: Callable[[str], None]
    hosts: tuple[str, ...] = ()
    """Host names that clients may use, besides the loopback names."""
    checks: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """What a request may choose from, besides what `options` has."""
    crews: Mapping[str, Crew] = {}
    receiver: WebhookEndpoint | None = None
    agrees_to_start: bool = False
    """`--yes`: approve a model download, and a check that runs outside a sandbox."""
    max_running: int = 4
    max_queued: int = 1000
    requests_per_minute: int = 6000
    answer_seconds: float = 24 * 3600
    network_answer_seconds: float = 60
