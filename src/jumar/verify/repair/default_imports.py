"""Follows a JavaScript module's default export, which each importer may name as it likes."""

import posixpath
import re
from collections.abc import Iterator

from jumar.verify.repair.source import CodeUnit, SourceFile
from jumar.verify.repair.source_index import SourceIndex

_IMPORT = re.compile(r"""(?<![\w$.])([\w$]+)\s*(?:=\s*require\(|from)\s*["'](\.[^"']*)["']""")
_EXPORT = re.compile(r"(?:module\.exports\s*=|export\s+default)\s*([\w$]*)")
_ENDINGS = ("", ".js", ".mjs", ".cjs", "/index.js")


def default_imports(sources: SourceIndex, importer: SourceFile) -> Iterator[tuple[str, CodeUnit]]:
    """Yield each name that a file gives to a module of the project, with the function behind it."""
    if importer.is_python:
        return
    for name, specifier in _IMPORT.findall("\n".join(importer.lines)):
        base = posixpath.join(posixpath.dirname(importer.path), specifier)
        for ending in _ENDINGS:
            path = posixpath.normpath(base + ending)
            module = sources.file(path)
            if module and sources.may_change(path) and (unit := _default_export(module)):
                yield name, unit
                break


def _default_export(module: SourceFile) -> CodeUnit | None:
    for row, line in enumerate(module.lines):
        if export := _EXPORT.match(line):
            defined_elsewhere = (unit for unit in module.units if unit.name == export[1])
            return next(defined_elsewhere, module.unit_at(row))
    return None
