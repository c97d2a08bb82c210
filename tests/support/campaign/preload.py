"""What the fork server imports once for all commands."""

import importlib
import pkgutil

import jumar

_PACKAGES = "agent bootstrap checkpoints context frontends.cli frontends.shared hooks session storage verify"

for module in pkgutil.walk_packages(jumar.__path__, "jumar.", onerror=lambda _: None):
    if (
        module.name.removeprefix("jumar.").startswith(tuple(_PACKAGES.split()))
        and "probes" not in module.name
    ):
        importlib.import_module(module.name)
for name in ("httpx2", "httpcore2", "anyio._backends._asyncio", "tree_sitter_bash", "pathspec"):
    importlib.import_module(name)
