"""Reads the standard `OTEL_*` variables and `TRACEPARENT` from a session's own environment."""

import contextlib
import logging
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import sampling
from opentelemetry.trace import SpanContext, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from jumar.core.types.progress import Emit, WarningMessage
from jumar.core.version import __version__
from jumar.util.errors import UsageError
from jumar.util.text import replace_surrogates

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SDK_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.trace.span",
    "opentelemetry.util.re",
)
_muted = ContextVar("muted", default=False)


class TraceConfig(Struct, frozen=True, kw_only=True):
    """Where a session's traces go, and what they hold."""

    url: str
    headers: dict[str, str]
    timeout: float
    """Seconds for one batch, with its retries."""
    delay_ms: float
    """How long spans are collected before they are sent."""
    gzip: bool
    certificate: str
    client_certificate: str
    client_key: str
    resource: Resource
    parent: SpanContext | None
    sampler: sampling.Sampler
    capture_content: bool
    max_chars: int


def read_config(environ: Mapping[str, str], emit: Emit) -> TraceConfig:
    """Raises `UsageError` if traces cannot be sent. Less serious mistakes are shown as warnings."""

    def get(name: str) -> str:
        return environ.get(name, "").strip()

    def otlp(name: str) -> str:
        return get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or get(f"OTEL_EXPORTER_OTLP_{name}")

    def number(name: str, default: float, maximum: float = 1e9, text: str = "") -> float:
        text = text or get(name)
        if re.fullmatch(r"[0-9]*\.?[0-9]+", text) and float(text) <= maximum:
            return float(text)
        if text:
            emit(WarningMessage(f"{name} is not a number from 0 to {maximum:,.0f}, so {default:g} is used."))
        return default

    if "otlp" not in (get("OTEL_TRACES_EXPORTER").lower() or "otlp").replace(",", " ").split():
        raise UsageError("OTEL_TRACES_EXPORTER must be otlp or none.")
    if otlp("PROTOCOL").lower() not in ("", "http/protobuf"):
        raise UsageError(
            "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf. Collectors take that on port 4318."
        )
    base = get("OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318"
    url = _checked_url(get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or f"{base.rstrip('/')}/v1/traces")

    headers = _pairs("OTEL_EXPORTER_OTLP_HEADERS", otlp("HEADERS"), emit)
    if not all(re.fullmatch(r"[\w.-]+:[ -~]*", f"{k}:{v}", re.ASCII) for k, v in headers.items()):
        raise UsageError("OTEL_EXPORTER_OTLP_HEADERS holds a character that no HTTP header can.")
    resource = {"service.name": "jumar", "service.version": __version__}
    resource |= _pairs("OTEL_RESOURCE_ATTRIBUTES", get("OTEL_RESOURCE_ATTRIBUTES"), emit)
    resource["service.name"] = get("OTEL_SERVICE_NAME") or resource["service.name"]

    parent = _parent(get("TRACEPARENT"), get("TRACESTATE"), emit)
    sampler = get("OTEL_TRACES_SAMPLER").lower() or "parentbased_always_on"
    rates = {"always_on": 1.0, "always_off": 0.0, "traceidratio": number("OTEL_TRACES_SAMPLER_ARG", 1, 1)}
    if (rate := rates.get(sampler.removeprefix("parentbased_"))) is None:
        emit(WarningMessage(f"OTEL_TRACES_SAMPLER={sampler} is not supported, so every trace is kept."))
        rate = 1.0
    if parent and sampler.startswith("parentbased_"):
        rate = float(parent.trace_flags.sampled)

    return TraceConfig(
        url=url,
        headers=headers,
        timeout=number("OTEL_EXPORTER_OTLP_TIMEOUT", 10_000, text=otlp("TIMEOUT")) / 1000 or 10,
        delay_ms=number("OTEL_BSP_SCHEDULE_DELAY", 1000),
        gzip=otlp("COMPRESSION").lower() == "gzip",
        certificate=otlp("CERTIFICATE"),
        client_certificate=otlp("CLIENT_CERTIFICATE"),
        client_key=otlp("CLIENT_KEY"),
        resource=Resource(replace_surrogates(resource)),
        parent=parent,
        sampler=sampling.TraceIdRatioBased(rate),
        capture_content=get(_CAPTURE).lower() in ("true", "span_only", "span_and_event"),
        max_chars=max(1, int(number("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 8000))),
    )


@contextlib.contextmanager
def sdk_logging_muted() -> Iterator[None]:
    """Keep the SDK from printing errors within this block. An application's own use of it still logs."""
    for name in _SDK_LOGGERS:
        logging.getLogger(name).addFilter(_is_unmuted)
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def _is_unmuted(_: logging.LogRecord) -> bool:
    return not _muted.get()


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    # The value may hold a password, so it is not shown.
    raise UsageError("OTEL_EXPORTER_OTLP_ENDPOINT must look like http://host:4318 or https://host.")


def _pairs(name: str, text: str, emit: Emit) -> dict[str, str]:
    parts = [part.partition("=") for part in text.split(",") if part.strip()]
    if not all(key.strip() and equals for key, equals, _ in parts):
        emit(WarningMessage(f"{name} is ignored: it must look like name=value,name=value."))
        return {}
    return {unquote(key.strip()): unquote(value.strip()) for key, _, value in parts}


def _parent(text: str, state: str, emit: Emit) -> SpanContext | None:
    with sdk_logging_muted():
        context = TraceContextTextMapPropagator().extract({"traceparent": text, "tracestate": state})
    parent = get_current_span(context).get_span_context()
    if parent.is_valid:
        return parent
    if text:
        form = "00-<32 hex digits>-<16 hex digits>-01"
        emit(WarningMessage(f"TRACEPARENT is ignored: it must look like {form}."))
    return None
