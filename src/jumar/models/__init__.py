"""Models: remote providers and their wire formats, the embedded engine, and a scripted model for tests."""
