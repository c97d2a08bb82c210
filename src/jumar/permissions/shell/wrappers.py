"""Knows the programs that run other programs, and what each would run."""

import re
from collections.abc import Sequence

from msgspec import Struct

from jumar.permissions.shell.words import ParsedArguments, ShellWord, plain, split_options, unknown_word

Words = Sequence[ShellWord]
SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")
# The grammar takes what follows `time` or `coproc` for plain words, and then these for programs.
KEYWORDS = ("{", "}", "coproc", "if", "then", "elif", "else", "while", "until", "do", "done", "for", "case")


class WrapperProgram(Struct, frozen=True):
    """How to find the command among a wrapper program's arguments."""

    valued: str = ""
    """Its options that take a value."""
    operands: int = 0
    """How many come before the command."""
    transparent: bool = False


_PY_RUNNER = WrapperProgram("-p -w --python --with --from --group --extra --package --project --directory")
_NODE_RUNNER = WrapperProgram("-p -w --package --workspace")
WRAPPERS = {
    **dict.fromkeys(["nohup", "command", "builtin", "!"], WrapperProgram(transparent=True)),
    **dict.fromkeys([*KEYWORDS, "setsid", "busybox", "unbuffer", "caffeinate", "xvfb-run"], WrapperProgram()),
    **dict.fromkeys(["chrt", "taskset", "chroot"], WrapperProgram(operands=1)),
    **dict.fromkeys(["uv run", "uvx", "poetry run", "pipenv run", "pdm run", "pipx run"], _PY_RUNNER),
    **dict.fromkeys(["npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn exec"], _NODE_RUNNER),
    "bundle exec": WrapperProgram(),
    "conda run": WrapperProgram("-n -p --name --prefix"),
    "timeout": WrapperProgram("-s -k --signal --kill-after", 1, transparent=True),
    "time": WrapperProgram("-f -o --format --output", transparent=True),
    "nice": WrapperProgram("-n --adjustment", transparent=True),
    "stdbuf": WrapperProgram("-i -o -e --input --output --error", transparent=True),
    "exec": WrapperProgram("-a", transparent=True),
    "env": WrapperProgram("-u -C -S --unset --chdir --split-string", transparent=True),
    "xargs": WrapperProgram(
        "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars", transparent=True
    ),
    "sudo": WrapperProgram("-u -g -C -D -h -p -R -r -t -T -U --user --group --chdir --prompt"),
    "doas": WrapperProgram("-u -C"),
    "ionice": WrapperProgram("-c -n --class --classdata"),
    "strace": WrapperProgram("-e -o -p -s -u -E -P"),
    "flock": WrapperProgram("-w -E --timeout --conflict-exit-code", 1),
    "watch": WrapperProgram("-n --interval"),
}
_GIT_VALUED = "-C -c --git-dir --work-tree --namespace --config-env"
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


class WrappedCommands(Struct, frozen=True):
    """What a wrapper would run."""

    commands: Sequence[Words] = ()
    script: Words = ()
    """Shell code, once joined by spaces."""
    assignments: tuple[str, ...] = ()
    directories: Words = ()
    """The directories that it changes to first."""
    transparent: bool = False


def unwrap(words: Words, stdin: ShellWord | None, piped: Words) -> WrappedCommands:
    """Return what a command would run. `stdin` is its here-document; `piped` is the command feeding it."""
    program, rest = words[0].text.rpartition("/")[2], words[1:]
    if program in SHELLS:
        return _shell(rest, stdin)
    if program in ("source", ".") and rest and rest[0].text.startswith(("<(", "/dev/")):
        return WrappedCommands(script=[stdin or unknown_word()])
    if program in ("eval", "trap"):
        code = rest[1:] if rest and rest[0].text == "--" else rest
        return WrappedCommands(script=code if program == "eval" else code[:-1][:1], transparent=True)
    if program == "alias":
        return WrappedCommands(script=[plain(f"{word.text.partition('=')[2]}\n") for word in rest])
    if program in ("su", "script"):
        return WrappedCommands(script=split_options(rest, "-c --command").values("-c", "--command"))
    if program == "find":
        return _find(words)
    if program == "git":
        options = split_options(rest, _GIT_VALUED, leading=True)
        if not options.flags or not options.operands:
            return WrappedCommands()
        harmless = set(options.flags) <= {"-C", "-P", "--no-pager", "--no-optional-locks"}
        subcommand = [words[0], *options.operands]
        return WrappedCommands([subcommand], directories=options.values("-C"), transparent=harmless)
    if rest and f"{program} {rest[0].text}" in WRAPPERS:
        program, rest = f"{program} {rest[0].text}", rest[1:]
    return _wrapper(program, rest, piped) if program in WRAPPERS else WrappedCommands()


def _wrapper(program: str, rest: Words, piped: Words) -> WrappedCommands:
    wrapper = WRAPPERS[program]
    options = split_options(rest, wrapper.valued, leading=True)
    inner = options.operands[wrapper.operands :]
    if program == "command" and options.has("-v", "-V"):
        return WrappedCommands()
    if program == "watch":
        return WrappedCommands(script=inner)
    if program == "flock" and inner and inner[0].text in ("-c", "--command"):
        return WrappedCommands(script=inner[1:])
    split = options.values("-S", "--split-string")
    if program == "env" and split:
        return WrappedCommands(script=[*split, *inner])
    assignments = []
    while inner and re.match(r"[^$`]*=|-$" if program == "env" else r"\w+=|-$", inner[0].text):
        assignments.append(inner.pop(0).text)
    if program == "xargs":
        inner = _xargs(inner or [plain("echo")], options, piped)
    own = rest[: len(rest) - len(options.operands) + wrapper.operands]
    # `time -o` writes a file, and `xargs -a` reads one.
    files = program in ("time", "xargs") and options.has("-o", "--output", "-a", "--arg-file")
    return WrappedCommands(
        [inner] if inner else [],
        assignments=tuple(assignments),
        directories=options.values("--chdir", "--directory", "-D" if program == "sudo" else "-C"),
        transparent=wrapper.transparent and not files and not any(word.dynamic for word in own),
    )


def _shell(rest: Words, stdin: ShellWord | None) -> WrappedCommands:
    rest = [plain(f"-{word.text[1:]}") if word.text.startswith("+") else word for word in rest]
    options = split_options(rest, "-o -O --rcfile --init-file", leading=True)
    if options.has("-c"):
        harmless = set(options.flags) <= {"-c", "-e", "-u", "-x", "-o", "-l", "--norc", "--noprofile"}
        return WrappedCommands(script=options.operands[:1] or [unknown_word()], transparent=harmless)
    file = options.operands[0].text if options.operands else "-"
    reads_stdin = options.has("-s") or file == "-" or file.startswith(("<(", "/dev/"))
    if reads_stdin and not options.has("--version", "--help", "-n"):
        return WrappedCommands(script=[stdin or unknown_word()], transparent=not options.flags)
    return WrappedCommands()


def _xargs(inner: list[ShellWord], options: ParsedArguments, piped: Words) -> list[ShellWord]:
    finder = piped if piped and piped[0].text == "find" else ()
    marks = [word.text for word in options.values("-I", "--replace")]
    if marks or options.has("-i", "--replace"):
        return _replaced(inner, marks[0] if marks else "{}", finder)
    return [*inner, unknown_word("", finder)]


def _find(words: Words) -> WrappedCommands:
    commands, rest = [], iter(words)
    for word in rest:
        if word.text in _FIND_RUNS:
            inner: list[ShellWord] = []
            for part in rest:
                if part.text == ";" or (part.text == "+" and inner and inner[-1].text == "{}"):
                    break
                inner.append(part)
            commands.append(_replaced(inner, "{}", words))
    return WrappedCommands([command for command in commands if command])


def _replaced(words: Words, mark: str, finder: Words) -> list[ShellWord]:
    return [unknown_word(word.text, finder) if mark in word.text else word for word in words]
