"""Programs that run inside the sandbox, as scripts on the standard library alone."""
