"""Puts a new version of one function or constant into a process that has already loaded the old one."""

from __future__ import annotations
import __future__

import gc
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any


class LoadedCode:
    """The project's modules and functions that are loaded now, by their file."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._modules: dict[str, list[Any]] = {}
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and "site-packages" not in file:
                self._modules.setdefault(os.path.realpath(file), []).append(module)
        self._functions: dict[str, list[FunctionType]] = {}
        for each in gc.get_objects():
            if type(each) is FunctionType:
                self._functions.setdefault(each.__code__.co_filename, []).append(each)

    def apply(self, patch: dict[str, Any]) -> None:
        """Apply a `Patch` of `repair/screen.py`. Raises SyntaxError if it is not valid code."""
        file = os.path.realpath(os.path.join(self._root, patch["path"]))
        if file not in self._modules:
            _load_later(file, patch)
        for module in self._modules.get(file, ()):
            code = _compile(patch, module.__file__)
            if patch["is_function"]:
                self._swap_code(module, code, patch)
            else:
                self._assign(module, code, patch)

    def _swap_code(self, module: Any, code: CodeType, patch: dict[str, Any]) -> None:
        """Inner functions change too, since a decorator has made its wrappers already."""
        versions = list(_code_within(code))
        for function in self._functions.get(module.__file__, ()):
            old = function.__code__
            if not patch["first"] < old.co_firstlineno <= patch["end"]:
                continue
            namesakes = [each for each in versions if each.co_name == old.co_name]
            if namesakes:
                function.__code__ = min(
                    namesakes, key=lambda new: abs(new.co_firstlineno - old.co_firstlineno)
                )
            if patch["changes_signature"] and old.co_name == patch["name"]:
                new = _evaluate(module, code, patch)
                new = getattr(new, "__func__", new)
                function.__defaults__, function.__kwdefaults__ = new.__defaults__, new.__kwdefaults__

    def _assign(self, module: Any, code: CodeType, patch: dict[str, Any]) -> None:
        name, value = patch["name"], _evaluate(module, code, patch)
        if patch["owner"]:
            setattr(getattr(module, patch["owner"]), name, value)
            return
        old = getattr(module, name)
        for importers in self._modules.values():
            for importer in importers:
                if name in vars(importer) and vars(importer)[name] is old:
                    setattr(importer, name, value)


def _compile(patch: dict[str, Any], file: str) -> CodeType:
    """Compile the unit alone, on its own line numbers, and in a class if it has one."""
    opening = ""
    if patch["owner"] or patch["text"][:1].isspace():
        opening = f"class {patch['owner']}:" if patch["owner"] else "if True:"
    source = opening + "\n" * patch["first"] + patch["text"]
    code: CodeType = compile(source, file, "exec", __future__.annotations.compiler_flag, dont_inherit=True)
    return code


def _evaluate(module: Any, code: CodeType, patch: dict[str, Any]) -> Any:
    names = dict(vars(module))
    if patch["owner"]:
        names.update(vars(names[patch["owner"]]))
    exec(code, names)
    return (vars(names[patch["owner"]]) if patch["owner"] else names)[patch["name"]]


def _code_within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _code_within(constant)


def _load_later(file: str, patch: dict[str, Any]) -> None:
    """Patch a module that only the test itself imports."""
    with open(file, "rb") as source:
        lines = importlib.util.decode_source(source.read()).split("\n")
    lines[patch["first"] : patch["end"]] = [patch["text"].rstrip("\n")]
    code = compile("\n".join(lines), file, "exec", dont_inherit=True)
    get_code = SourceFileLoader.get_code

    def get_patched_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        return code if os.path.realpath(loader.path) == file else get_code(loader, name)

    SourceFileLoader.get_code = get_patched_code  # type: ignore[method-assign,assignment]
