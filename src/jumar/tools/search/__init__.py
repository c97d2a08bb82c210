"""The internals of Grep and Glob. Modules with a `main` run as processes in the sandbox."""
