"""Confinement by Landlock and seccomp, which needs no install, no root and no namespaces.

Only `backend` runs in jumar's process. The others run in the launcher, on the standard library alone.
"""
