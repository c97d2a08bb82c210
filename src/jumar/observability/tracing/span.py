"""A span, and its form on the wire."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from jumar.core.version import __version__
from jumar.util.text import replace_surrogates

Attributes = dict[str, str | int | float | bool | list[str] | None]
"""None stands for an attribute that is left out."""


class Span(Struct, kw_only=True):
    name: str
    trace: bytes
    id: bytes
    parent: bytes
    start: float
    attributes: Attributes
    end: float = 0.0
    client: bool = False
    """It is a call to another service."""
    error: str = ""
    marks: list[tuple[float, str, Attributes]] = []
    follows: tuple[bytes, bytes] | None = None
    """The trace and the span of the run that this carries on."""


def encode(spans: Sequence[Span], resource: Mapping[str, str], trace_state: str) -> bytes:
    """As the body of an OTLP request."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    _fill(group.resource.attributes, resource)
    scope = group.scope_spans.add()
    scope.scope.name, scope.scope.version = "jumar", __version__
    for span in spans:
        made = scope.spans.add(
            trace_id=span.trace,
            span_id=span.id,
            parent_span_id=span.parent,
            trace_state=replace_surrogates(trace_state),
            name=replace_surrogates(span.name),
            start_time_unix_nano=_nanoseconds(span.start),
            end_time_unix_nano=_nanoseconds(span.end),
        )
        made.kind = made.SPAN_KIND_CLIENT if span.client else made.SPAN_KIND_INTERNAL
        _fill(made.attributes, span.attributes | {"error.type": span.error or None})
        if span.error:
            made.status.code = made.status.STATUS_CODE_ERROR
        for at, name, attributes in span.marks:
            _fill(made.events.add(name=name, time_unix_nano=_nanoseconds(at)).attributes, attributes)
        if span.follows:
            made.links.add(trace_id=span.follows[0], span_id=span.follows[1])
    return bytes(request.SerializeToString())


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1000) * 1_000_000  # the journal counts milliseconds


def _fill(target: Any, attributes: Mapping[str, object]) -> None:
    kinds = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}
    for key, value in replace_surrogates(dict(attributes)).items():
        if isinstance(value, list):
            target.add(key=key, value={"array_value": {"values": [{"string_value": v} for v in value]}})
        elif value is not None:
            target.add(key=key, value={kinds[type(value)]: value})
