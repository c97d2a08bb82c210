"""The internals of WebFetch. They import heavy libraries, so they load on first use."""
