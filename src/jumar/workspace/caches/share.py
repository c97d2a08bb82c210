"""The policy and the environment that send each tool to the private cache."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from jumar.core.types.progress import Emit
from jumar.workspace.caches.cargo import share_cargo
from jumar.workspace.caches.downloads import share_downloads
from jumar.workspace.caches.go import share_go
from jumar.workspace.caches.java import share_gradle, share_maven
from jumar.workspace.caches.node import share_node
from jumar.workspace.caches.places import OVERRIDES, PLACES
from jumar.workspace.caches.python import share_python
from jumar.workspace.caches.seeds import SUBSTITUTES, Seeds
from jumar.workspace.policy import PathAccess, Policy

_SHARERS = (share_python, share_node, share_cargo, share_go, share_maven, share_gradle, share_downloads)


def share_caches(
    cache: Path, policy: Policy, env: Mapping[str, str], show: Emit, substitutes: bool = False
) -> tuple[Policy, dict[str, str]]:
    """Returns `policy` with `cache` opened, and the variables to add to `env`.

    `env` says where the user's own caches are, and `substitutes` whether the backend can mount over them.
    """
    seeds = Seeds(str(cache), policy, env, show, substitutes)
    seeds.rules[cache] = PathAccess.WRITE
    if substitutes:
        # Read-only in every sandbox, so that no command can swap a mount's source for a link.
        with contextlib.suppress(OSError), seeds.enter(SUBSTITUTES):
            seeds.rules[cache / SUBSTITUTES] = PathAccess.READ
    places = PLACES | {name: place for name, place in OVERRIDES.items() if name in env}
    variables = {name: f"{cache}/{place}" for name, place in places.items()}
    for share in _SHARERS:
        variables |= share(seeds)
    return replace(policy, rules={**policy.rules, **seeds.rules}, substitutes=seeds.substitutes), variables
