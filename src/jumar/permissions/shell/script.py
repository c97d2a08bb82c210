"""Finds every command that a bash script would run, and the directory that each would run in."""

import contextlib
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace
from tree_sitter import Node

from jumar.permissions.shell import syntax
from jumar.permissions.shell.paths import PathResolver
from jumar.permissions.shell.syntax import text_of
from jumar.permissions.shell.variables import KnownVariables
from jumar.permissions.shell.words import UNKNOWN, Redirection, ShellCommand, ShellScript, ShellWord, plain
from jumar.permissions.shell.wrappers import KEYWORDS, Words, unwrap

_UNPARSED = "It cannot be parsed with certainty"
_DYNAMIC = "What it runs is known only when it runs"
_IN_KNOWN_DIR = re.compile(r"\$\{?((?:[A-Z]+_)?HOME|PWD|VIRTUAL_ENV|CONDA_PREFIX)\}?(?:/[\w.+-]+)+")
_BACKTICKS = re.compile(r"(?s)\\.|`((?:\\.|[^`\\])*)`")
_DESCRIPTOR = re.compile(rb"[ \t]\d+[<>](?!\()")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_NO_FILE = re.compile(r"/dev/(null|zero|stdin|stdout|stderr|u?random|fd/[012])|[<>]\(.*\)", re.DOTALL)


def parse_script(source: str, cwd: Path, resolver: PathResolver) -> ShellScript:
    """Parse a script. Where the result may be incomplete, its `uncertainty` says why."""
    parser = _ScriptParser(source, cwd, resolver)
    try:
        parser.read(source)
    except RecursionError:
        parser.script.uncertainty = _UNPARSED
    return parser.script


def _expansions(words: Words) -> Iterator[list[ShellWord]]:
    """The command for each value of its first word, split at blanks as without quotes, and whole."""
    splits = [tuple(value.split()) for value in words[0].values]
    for texts in dict.fromkeys([*splits, *((value,) for value in words[0].values if value)]):
        yield [*map(plain, texts), *words[1:]]


class _ScriptParser:
    """Walks tree-sitter's parse tree, tracking variables and the working directory."""

    def __init__(self, source: str, cwd: Path, resolver: PathResolver) -> None:
        self.script = ShellScript()
        self._resolver = resolver
        self._cwd = cwd
        self._found = self.script.commands
        self._source = b""
        self._piped: Words = ()
        environment = resolver.workspace.environment
        temporary = resolver.workspace.scratch / "new"
        known = {**environment, "PWD": cwd, syntax.TEMPORARY: temporary}
        self._inherited = {name: (glob.escape(str(value)),) for name, value in known.items()}
        self._variables: dict[str, tuple[str, ...]] = dict(self._inherited)
        self._known_values = KnownVariables(source, environment, temporary)
        self._budget = 20_000 + 10 * len(source)
        """How much more it will read. Nested `eval`s would double the work at each level."""

    def read(self, source: str) -> None:
        self._budget -= 100 + len(source)
        if self._budget < 0:
            self.script.uncertainty = _UNPARSED
            return
        outer = self._source
        root, self._source, reliable = syntax.parse(source.encode(errors="replace"))
        if not reliable:
            self.script.uncertainty = _UNPARSED
        self._visit(root)
        self._source = outer

    def _visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """The grammar attaches redirections to a whole chain. They belong to its last command."""
        children = [child for child in node.named_children if child.type != "comment"]
        if node.type in ("list", "pipeline", "redirected_statement"):
            self.script.phrases.append(" ".join(text_of(node).split()))
        match node.type:
            case "command" | "declaration_command" | "unset_command":
                self._simple(node, redirects)
            case "redirected_statement" if body := node.child_by_field_name("body"):
                self._visit(body, [*(child for child in children if child != body), *redirects])
            case "list" | "negated_command":
                for child in children:
                    self._visit(child, redirects if child == children[-1] else ())
            case "pipeline":
                for child in children:
                    # `cd x && a >f | b` comes as a pipeline whose first stage holds the cd.
                    self._visit(child, redirects if child == children[-1] else ())
                    self._piped = self._found[-1].words if self._found else ()
                self._piped = ()
            case _ if redirects or node.type in _REDIRECTS:
                own_redirect = [node] if node.type in _REDIRECTS else []
                _, _, following = self._redirect([*own_redirect, *redirects])
                for other in [*([] if own_redirect else [node]), *following]:
                    self._visit(other)
            case "variable_assignment":
                self._found.append(ShellCommand((), self._cwd, (self._assign(node),)))
            case "command_substitution" if text_of(node).lstrip().startswith("`"):
                self._backticks(text_of(node))
            case "subshell" | "command_substitution" | "process_substitution" | "function_definition":
                with self._subshell():
                    for child in children:
                        self._visit(child)
            case "word" | "regex" | "extglob_pattern" | "heredoc_body":
                self._loose_text(node)
            case _:
                variable = node.child_by_field_name("variable")
                if node.type == "for_statement" and variable:
                    values = self._words(node.children_by_field_name("value"))
                    patterns = tuple(pattern for value in values for pattern in value.patterns)
                    self._variables[text_of(variable)] = patterns or (UNKNOWN,)
                    self._known_values.assign(text_of(variable), values)
                    self._found.append(ShellCommand((), self._cwd, (f"{text_of(variable)}=",)))
                for child in children:
                    self._visit(child)

    def _simple(self, node: Node, redirects: Sequence[Node]) -> None:
        piped, self._piped = self._piped, ()
        own = [child for child in node.children if child.type in _REDIRECTS]
        nodes, stdin, following = self._redirect([*own, *redirects])
        assignments = []
        for child in node.children:
            if child.type == "variable_assignment":
                assignments.append(self._assign(child))
            elif child.type == "number" and _DESCRIPTOR.match(self._source, max(child.start_byte - 1, 0)):
                continue  # after a continued line, the grammar takes the 2 of `2>&1` for an argument
            elif child.type not in (*_REDIRECTS, "comment"):
                self._visit(child)
                nodes += [] if child.type == "subshell" else [child]
        words = self._words(nodes)
        command = self._command(words, tuple(assignments), stdin, piped)
        self._found.append(command)
        if command.program in ("cd", "pushd") and not (node.parent and node.parent.type == "pipeline"):
            self._follow_cd(command, guarded=self._source[node.end_byte :].lstrip()[:2] in (b"&&", b"||"))
        elif command.program == "read":
            self._variables |= {word.text: (UNKNOWN,) for word in words[1:]}
        for other in following:
            self._visit(other)

    def _command(
        self, words: Words, assignments: tuple[str, ...], stdin: ShellWord | None, piped: Words
    ) -> ShellCommand:
        self._budget -= 1
        if self._budget < 0:
            self.script.uncertainty = _UNPARSED
        if not words or self._budget < 0:
            return ShellCommand(tuple(words), self._cwd, assignments)
        if words[0].values:
            expanded = (self._command(one, assignments, stdin, piped) for one in _expansions(words))
            return ShellCommand(tuple(words), self._cwd, assignments, tuple(expanded))
        if (words[0].dynamic and not self._is_in_known_dir(words[0])) or words[0].wild:
            self.script.uncertainty = _DYNAMIC
        elif words[0].text in KEYWORDS:
            self.script.uncertainty = _UNPARSED
        wrapped = unwrap(words, stdin, piped)
        outer, self._found = self._found, []
        with self._subshell():
            for directory in wrapped.directories:
                self._enter(directory)
            for inner in wrapped.commands:
                self._found.append(self._command(inner, (*assignments, *wrapped.assignments), stdin, piped))
            if len(wrapped.script) == 1 and wrapped.script[0].values:
                for text in wrapped.script[0].values:
                    self.read(text)
            elif wrapped.script:
                self.read(" ".join(word.text for word in wrapped.script))
                if any(word.dynamic for word in wrapped.script):
                    self.script.uncertainty = _DYNAMIC
        inside = tuple(self._found)
        self._found = outer
        dynamic = any(word.dynamic for word in (*wrapped.directories, *wrapped.script))
        known = "/" not in words[0].text and not dynamic  # `./timeout` may be anything
        transparent = wrapped.transparent and known and bool(inside)
        return ShellCommand(tuple(words), self._cwd, assignments, inside, transparent)

    def _is_in_known_dir(self, program: ShellWord) -> bool:
        """As `$HOME/bin/tool`: the variable is the environment's, so the program's name is certain."""
        found = _IN_KNOWN_DIR.fullmatch(program.text)
        return bool(found and self._variables.get(found[1]) == self._inherited.get(found[1]))

    def _redirect(self, redirects: Sequence[Node]) -> tuple[list[Node], ShellWord | None, list[Node]]:
        """Returns the arguments that stand among them, the input, and what follows on a heredoc's line."""
        arguments: list[Node] = []
        following: list[Node] = []
        stdin = None
        waiting = list(redirects)
        for node in waiting:
            if node.type == "heredoc_redirect":
                literal = False
                for index, child in enumerate(node.children):
                    if child.type == "heredoc_start":
                        literal = bool(re.search(r"['\"\\]", text_of(child)))
                    elif child.type == "heredoc_body":
                        body = text_of(child)
                        expands = not literal and bool(re.search(r"[$`\\]", body))
                        stdin = ShellWord(body, (UNKNOWN,), dynamic=expands)
                        if not literal:
                            self._visit(child)
                    elif child.type in _REDIRECTS:
                        waiting.append(child)
                    elif node.field_name_for_child(index) == "argument":
                        self._visit(child)
                        arguments.append(child)
                    elif child.is_named:
                        following.append(child)
                continue
            operands = [child for child in node.named_children if child.type != "file_descriptor"]
            for child in operands:
                self._visit(child)
            operator = "".join(child.type for child in node.children if not child.is_named)
            groups = syntax.group_words(operands, self._source)
            if groups and not operator.endswith("-"):
                target = syntax.read_word(groups.pop(0), self._variables)
                descriptor = operator.endswith("&") and re.fullmatch(r"\d+-?|-", target.text)
                if node.type == "herestring_redirect":
                    stdin = target
                elif not descriptor and not _NO_FILE.fullmatch(target.text):
                    truncates = operator in (">", ">|", "&>", ">&")
                    redirection = Redirection(target, self._cwd, ">" in operator, truncates)
                    self.script.redirections.append(redirection)
            arguments += [child for group in groups for child in group]
        return arguments, stdin, following

    def _words(self, nodes: Sequence[Node]) -> list[ShellWord]:
        return [self._word(group) for group in syntax.group_words(nodes, self._source)]

    def _word(self, nodes: Sequence[Node]) -> ShellWord:
        word = syntax.read_word(nodes, self._variables)
        return replace(word, values=self._known_values.values(word, self._cwd)) if word.dynamic else word

    def _assign(self, node: Node) -> str:
        for child in node.named_children:
            self._visit(child)
        value = self._word(node.children_by_field_name("value"))
        name = text_of(node).partition("=")[0]
        self._variables[name.rstrip("+")] = (UNKNOWN,) if name.endswith("+") else value.patterns
        if not any(child.type == "array" for child in node.children):
            self._known_values.assign(name, [value])
        return f"{name}={value.text}"

    def _loose_text(self, node: Node) -> None:
        """The grammar misses some substitutions in here-documents, patterns and `${x:-...}`."""
        data, done, loose = node.text or b"", 0, b""
        for child in node.named_children:
            if child.type != "heredoc_content":
                self._visit(child)
                loose += data[done : child.start_byte - node.start_byte]
                done = child.end_byte - node.start_byte
        text = (loose + data[done:]).decode(errors="replace")
        self._backticks(text)
        if missed := re.search(r"\$\(([^)]*)", re.sub(r"(?s)\\[$\\]", "", text)):
            self.script.uncertainty = _UNPARSED
            with self._subshell():
                self.read(missed[1])

    def _backticks(self, text: str) -> None:
        for match in _BACKTICKS.finditer(text):
            if match[1]:
                with self._subshell():
                    self.read(re.sub(r"\\([$`\\])", r"\1", match[1]))

    def _follow_cd(self, command: ShellCommand, *, guarded: bool) -> None:
        operands = command.options().operands
        directory = operands[0] if operands else ShellWord("~", self._variables.get("HOME", (UNKNOWN,)))
        before = self._cwd
        self._enter(directory)
        # `cd missing; rm *` stays where it was, unless an earlier command may have made the directory.
        made = directory.dynamic or any(directory.text in other.texts for other in self._found[:-1])
        if not guarded and not made and not self._resolver.is_directory(self._resolver.real(self._cwd)):
            self._enter(plain(str(before)))

    def _enter(self, directory: ShellWord) -> None:
        known = not directory.unknown and directory.text != "-"
        paths = self._resolver.expand(directory, self._cwd) if known else []
        if paths:
            self._cwd = paths[0]
            self._variables["PWD"] = (glob.escape(str(self._cwd)),)

    @contextlib.contextmanager
    def _subshell(self) -> Iterator[None]:
        cwd, variables = self._cwd, dict(self._variables)
        yield
        self._cwd, self._variables = cwd, variables
