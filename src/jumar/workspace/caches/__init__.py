"""Private package caches, since the home folder is read-only in the sandbox.

What the user has already downloaded is linked in.
"""

from jumar.workspace.caches.share import share_caches

__all__ = ["share_caches"]
