"""Private package caches, needed because the home directory is read-only in the sandbox.

What the user has already downloaded is symlinked in.
"""

from jumar.workspace.caches.configure import configure_caches

__all__ = ["configure_caches"]
