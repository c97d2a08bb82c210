"""OpenTelemetry traces, derived from the journal. See docs/service.md#traces.

No tracer provider is made: it would read the process's environment instead of the session's. The
application's own provider is never touched.
"""
