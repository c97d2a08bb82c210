"""The review page: one HTML document, served by `jumar serve` and saved by `jumar show --html`."""
