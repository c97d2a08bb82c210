"""The standard `OTEL_*` variables and `TRACEPARENT`."""

import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from jumar.core.types.progress import Emit, WarningMessage
from jumar.core.version import __version__
from jumar.util.errors import UsageError

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_TRACEPARENT = r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-.*)?"


class Parent(Struct, frozen=True):
    trace: bytes
    span: bytes
    sampled: bool
    state: str


class Setup(Struct, frozen=True, kw_only=True):
    url: str
    headers: dict[str, str]
    seconds: float
    """For one request."""
    delay: float
    """For which spans gather before they are sent."""
    gzip: bool
    certificate: str
    client_certificate: str
    client_key: str
    resource: dict[str, str]
    parent: Parent | None
    share: float
    """Of the traces that are kept."""
    content: bool
    most_chars: int


def read_setup(environ: Mapping[str, str], show: Emit) -> Setup | None:
    """None if traces are switched off. Raises `UsageError` if they cannot be sent."""

    def get(name: str) -> str:
        return environ.get(name, "").strip()

    def otlp(name: str) -> str:
        return get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or get(f"OTEL_EXPORTER_OTLP_{name}")

    def number(name: str, text: str, usual: float, most: float = 1e9) -> float:
        if re.fullmatch(r"[0-9]*\.?[0-9]+", text) and float(text) <= most:
            return float(text)
        if text:
            show(WarningMessage(f"{name} is not a number from 0 to {most:,.0f}, so {usual:g} is used."))
        return usual

    exporters = (get("OTEL_TRACES_EXPORTER").lower() or "otlp").replace(",", " ").split()
    if get("OTEL_SDK_DISABLED").lower() == "true" or exporters == ["none"]:
        return None
    if "otlp" not in exporters:
        raise UsageError("OTEL_TRACES_EXPORTER must be otlp or none.")
    if otlp("PROTOCOL").lower() not in ("", "http/protobuf"):
        raise UsageError(
            "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf. Collectors take that on port 4318."
        )
    base = get("OTEL_EXPORTER_OTLP_ENDPOINT") or "http://localhost:4318"
    url = _address(get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or f"{base.rstrip('/')}/v1/traces")

    headers = _pairs("OTEL_EXPORTER_OTLP_HEADERS", otlp("HEADERS"), show)
    if not all(re.fullmatch(r"[\w.-]+:[ -~]*", f"{k}:{v}", re.ASCII) for k, v in headers.items()):
        raise UsageError("OTEL_EXPORTER_OTLP_HEADERS holds a character that no HTTP header can.")
    resource = {"service.name": "jumar", "service.version": __version__}
    resource |= _pairs("OTEL_RESOURCE_ATTRIBUTES", get("OTEL_RESOURCE_ATTRIBUTES"), show)
    resource["service.name"] = get("OTEL_SERVICE_NAME") or resource["service.name"]

    parent = _parent(get("TRACEPARENT"), get("TRACESTATE"), show)
    sampler = get("OTEL_TRACES_SAMPLER").lower() or "parentbased_always_on"
    ratio = number("OTEL_TRACES_SAMPLER_ARG", get("OTEL_TRACES_SAMPLER_ARG"), 1, most=1)
    shares = {"always_on": 1.0, "always_off": 0.0, "traceidratio": ratio}
    if (share := shares.get(sampler.removeprefix("parentbased_"))) is None:
        show(
            WarningMessage(f"OTEL_TRACES_SAMPLER names {sampler}, which jumar lacks, so every trace is kept.")
        )
        share = 1.0
    if parent and sampler.startswith("parentbased_"):
        share = float(parent.sampled)

    limit = "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    return Setup(
        url=url,
        headers=headers,
        seconds=number("OTEL_EXPORTER_OTLP_TIMEOUT", otlp("TIMEOUT"), 10_000) / 1000 or 10,
        delay=number("OTEL_BSP_SCHEDULE_DELAY", get("OTEL_BSP_SCHEDULE_DELAY"), 1000) / 1000,
        gzip=otlp("COMPRESSION").lower() == "gzip",
        certificate=otlp("CERTIFICATE"),
        client_certificate=otlp("CLIENT_CERTIFICATE"),
        client_key=otlp("CLIENT_KEY"),
        resource=resource,
        parent=parent,
        share=share,
        content=get(_CAPTURE).lower() in ("true", "span_only", "span_and_event"),
        most_chars=max(1, int(number(limit, get(limit), 8000))),
    )


def _address(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    # The value may hold a password, so it is not shown.
    raise UsageError("OTEL_EXPORTER_OTLP_ENDPOINT must look like http://host:4318 or https://host.")


def _pairs(name: str, text: str, show: Emit) -> dict[str, str]:
    parts = [part.partition("=") for part in text.split(",") if part.strip()]
    if not all(key.strip() and equals for key, equals, _ in parts):
        show(WarningMessage(f"{name} is ignored: it must look like name=value,name=value."))
        return {}
    return {unquote(key.strip()): unquote(value.strip()) for key, _, value in parts}


def _parent(text: str, state: str, show: Emit) -> Parent | None:
    if match := re.fullmatch(_TRACEPARENT, text):
        return Parent(bytes.fromhex(match[1]), bytes.fromhex(match[2]), bool(int(match[3], 16) & 1), state)
    if text:
        show(
            WarningMessage("TRACEPARENT is ignored: it must look like 00-<32 hex digits>-<16 hex digits>-01.")
        )
    return None
