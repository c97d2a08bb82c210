"""Reads what nox sessions run from the syntax tree of noxfile.py, which is never executed."""

import ast
import warnings
from collections.abc import Sequence

from jumar.verify.ecosystems.parsing import strings
from jumar.verify.ecosystems.python import declaration
from jumar.verify.ecosystems.python.declaration import MAX_COMMANDS, MAX_TEXT, UNKNOWN, DeclaredTask, Words

Value = str | bool | list[str] | dict[str, str]
_MAX_STATEMENTS = 2000
_TEST_SESSIONS = ("tests", "test", "unit", "unit_tests", "unittests", "pytest")


def parse_python(text: str) -> ast.Module:
    """Parse Python source. Invalid source gives an empty module."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def sessions(text: str, file: str = "noxfile.py") -> dict[str, DeclaredTask]:
    """Return what each session of a noxfile runs, by name."""
    module = parse_python(text)
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    found = {}
    for function in list(functions.values())[:MAX_COMMANDS]:
        if name := _session_name(function):
            reader = _SessionReader(functions)
            try:
                reader.follow([*module.body, *function.body])
            except RecursionError:
                continue
            found[name] = DeclaredTask(file, f"session {name}", reader.commands, reader.directory)
    return found


def test_sessions(text: str) -> list[DeclaredTask]:
    found = sessions(text)
    return [found[name] for name in _TEST_SESSIONS if name in found]


def _session_name(function: ast.FunctionDef) -> str | None:
    for decorator in function.decorator_list:
        target = decorator.func if isinstance(decorator, ast.Call) else decorator
        if getattr(target, "attr", getattr(target, "id", "")) == "session":
            names = [each.value for each in getattr(decorator, "keywords", ()) if each.arg == "name"]
            return str(getattr(names[0], "value", function.name)) if names else function.name
    return None


class _SessionReader:
    """Follows a session as if it had no arguments. A condition that it cannot decide counts as false."""

    def __init__(self, functions: dict[str, ast.FunctionDef]) -> None:
        self.commands: list[Words] = []
        self.directory = "."
        self._functions = functions
        self._names: dict[str, Value] = {}
        self._statements_left = _MAX_STATEMENTS

    def follow(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            self._statements_left -= 1
            if self._statements_left < 0:
                return
            match node:
                case ast.Assign([ast.Name(name)], value):
                    self._names[name] = self._value(value)
                case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    self._names[name] = self._value(value)
                case ast.AugAssign(ast.Name(name) as target, ast.Add(), value):
                    self._names[name] = self._value(ast.BinOp(target, ast.Add(), value))
                case ast.Assign([ast.Subscript(ast.Attribute(_, "env"), key)], value):
                    variables = self._variables(ast.Name("session.env"))
                    self._names["session.env"] = variables | self._variables(ast.Dict([key], [value]))
                case ast.If(test, body, otherwise):
                    self.follow(body if self._is_true(test) else otherwise)
                case ast.With(items, body):
                    self.follow([*(ast.Expr(item.context_expr) for item in items), *body])
                case ast.Try(body):
                    self.follow(body)
                case ast.Expr(ast.Call() as call):
                    self._call(call)

    def _call(self, call: ast.Call) -> None:
        words = self._words(call.args)
        match call.func:
            case ast.Attribute(ast.Name(owner), "run") if owner != "subprocess":
                variables = self._variables(ast.Name("session.env"))
                for keyword in call.keywords:
                    if keyword.arg == "env":
                        variables = variables | self._variables(keyword.value)
                self.commands.append(declaration.assignments(variables, str) + words)
            case ast.Attribute(_, "chdir" | "cd") if words and not self.commands:
                self.directory = declaration.project_dir(words[0])
            case ast.Attribute(ast.Name(name) as target, "append"):
                self._names[name] = self._words([ast.Starred(target), *call.args])
            case ast.Attribute(ast.Name(name) as target, "extend"):
                self._names[name] = self._words([ast.Starred(each) for each in (target, *call.args)])
            case ast.Name(name) if name in self._functions:
                self._enter(self._functions[name], call)

    def _enter(self, function: ast.FunctionDef, call: ast.Call) -> None:
        parameters = [parameter.arg for parameter in function.args.args]
        given = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
        given |= zip(parameters, call.args, strict=False)
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        outer = self._names
        self._names = outer | {name: self._value(node) for name, node in given.items()}
        self.follow(function.body)
        self._names = outer

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(str() | bool() as constant):
                return constant
            case ast.Name(name):
                return self._names.get(name, UNKNOWN)
            case ast.Attribute(_, "posargs"):
                return []
            case ast.List(items) | ast.Tuple(items):
                return self._words(items)
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {self._word(key): self._word(value) for key, value in pairs if key}
            case ast.JoinedStr(parts):
                return "".join(map(self._word, parts))[:MAX_TEXT]
            case ast.FormattedValue(inner) | ast.Call(ast.Name("str" | "list" | "tuple"), [inner]):
                return self._value(inner)
            case ast.BinOp(left, ast.Add(), right):
                first, second = self._value(left), self._value(right)
                if isinstance(first, str) and isinstance(second, str):
                    return (first + second)[:MAX_TEXT]
                return [*strings(first), *strings(second)][:MAX_COMMANDS]
            case ast.BoolOp(ast.Or(), choices):
                return next(filter(None, map(self._value, choices)), [])
            case ast.IfExp(test, body, otherwise):
                return self._value(body if self._is_true(test) else otherwise)
            case ast.UnaryOp(ast.Not(), operand):
                value = self._value(operand)
                return UNKNOWN if value == UNKNOWN else not value
        return UNKNOWN

    def _is_true(self, node: ast.expr) -> bool:
        value = self._value(node)
        return value != UNKNOWN and bool(value)

    def _word(self, node: ast.expr) -> str:
        value = self._value(node)
        return value if isinstance(value, str) else UNKNOWN

    def _words(self, nodes: Sequence[ast.expr]) -> Words:
        words: Words = []
        for node in nodes[:MAX_COMMANDS]:
            if not isinstance(node, ast.Starred):
                words.append(self._word(node))
            elif isinstance(value := self._value(node.value), list):
                words += value
        return words[:MAX_COMMANDS]

    def _variables(self, node: ast.expr) -> dict[str, str]:
        value = self._value(node)
        return value if isinstance(value, dict) else {}
