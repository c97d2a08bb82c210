"""The Python probe, for Python 3.8 and later. It does nothing until a test runner is imported."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every Python process down
if TYPE_CHECKING:
    from typing import Any

_PROBES = {
    "_pytest.config": "pytest_probe",
    "unittest": "unittest_probe",
    "doctest": "doctest_probe",
    **dict.fromkeys(["tox", "nox", "hatch", "pdm.core", "poethepoet"], "launcher_probe"),
}


def watch_imports() -> None:
    if "JUMAR_LINE_HITS" in os.environ:
        __import__(f"{__name__}.line_hits", fromlist=["install"]).install()
    sys.meta_path.insert(0, _RunnerFinder())
    for name in _PROBES:
        if name in sys.modules:
            _attach(sys.modules[name])


def _attach(module: Any) -> None:
    try:
        __import__(f"{__name__}.{_PROBES[module.__name__]}", fromlist=["attach"]).attach(module)
    except Exception as error:
        print(f"jumar cannot follow {module.__name__}: {error!r}", file=sys.stderr)


class _RunnerFinder:
    """Lets the other finders find a runner, and attaches its probe once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PROBES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _AttachingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None

    def invalidate_caches(self) -> None:
        pass


class _AttachingLoader:
    """Wraps a runner's module loader, to attach the probe once the module has run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def get_code(self, name: str) -> Any:
        """`python -m doctest` would run a copy of the module that has no probe."""
        if name == "doctest":
            return compile("import doctest; raise SystemExit(doctest._test())", "<doctest>", "exec")
        return self._loader.get_code(name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _attach(module)
