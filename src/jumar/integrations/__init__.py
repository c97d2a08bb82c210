"""Features built on top of a session: webhooks and `jumar doctor`."""
