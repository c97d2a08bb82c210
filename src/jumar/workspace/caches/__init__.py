"""Private package caches, needed because the home directory is read-only in the sandbox.

What the user has already downloaded is symlinked in. Each ecosystem's module has a `configure`
function, which fills its part of the cache and returns the environment variables that commands need.
"""
