"""Settings, trust in a project's settings, and the location of jumar's state."""
