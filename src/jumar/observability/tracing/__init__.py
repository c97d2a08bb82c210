"""OpenTelemetry traces, derived from the journal. docs/traces.md is their manual.

No tracer provider is made: it would read the process's environment instead of the session's. The
application's own provider is never touched.
"""
