"""Sharing what is too large to fetch twice: browsers and models."""

import os

from jumar.workspace.caches.mirror import Way
from jumar.workspace.caches.places import PLACES
from jumar.workspace.caches.seeds import Seeds

_SCRIPT_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt", "setup.py")


def share_downloads(seeds: Seeds) -> dict[str, str]:
    def each(path: tuple[str, ...]) -> Way:
        return "skip" if path[0].startswith((".", "__")) else "link"

    def models(path: tuple[str, ...]) -> Way:
        return "skip" if path[0] == ".locks" else "copy" if path[1:2] == ("refs",) else "mirror"

    seeds.sow(f"{seeds.xdg}/Cypress", "xdg/Cypress", ("package.json",), each)
    seeds.sow(f"{seeds.xdg}/torch/hub/checkpoints", "xdg/torch/hub/checkpoints", _SCRIPT_MANIFESTS, each)

    variables = {}
    if seeds.env.get("PLAYWRIGHT_BROWSERS_PATH") == "0":  # inside node_modules
        variables["PLAYWRIGHT_BROWSERS_PATH"] = "0"
    hub = seeds.place("HF_HOME", f"{seeds.xdg}/huggingface") + "/hub"
    for name, usual, choose in (
        ("PLAYWRIGHT_BROWSERS_PATH", f"{seeds.native}/ms-playwright", each),
        ("HF_HUB_CACHE", hub, models),
    ):
        theirs = seeds.place(name, usual)
        # A lone script has no manifest. It reads the user's own, and cannot add to it.
        if not seeds.sow(theirs, PLACES[name], _SCRIPT_MANIFESTS, choose) and os.access(theirs, os.F_OK):
            variables.setdefault(name, theirs)
    return variables
