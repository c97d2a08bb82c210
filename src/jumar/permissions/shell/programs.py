"""Knows what common programs read and write, judging by their arguments."""

import re
from collections.abc import Sequence

from jumar.permissions.shell.words import ShellCommand, ShellScript, ShellWord, plain


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TAKE_NO_PATH = _names(
    "echo true false : pwd whoami id uname nproc sleep seq basename dirname which type tr exit"
)
_LIST = _names("cd ls stat du df readlink realpath")
_SHOW = _names("cat head tail nl tac rev cut paste comm cmp od strings column fold md5sum sha1sum sha256sum")
_SHOW_WITH_SAFE_OPTIONS = _names("grep egrep fgrep rg sed sort uniq diff wc jq")
_OTHER_READERS = _names("awk gawk less more bat xxd hexdump base64 source . cp")
_TAKE_A_PATTERN = _names("grep egrep fgrep rg sed awk gawk jq")
# The options by which a reader would write, run a program, or read files that are not its operands.
_UNSAFE_OPTIONS = {
    "sort": r"-[^-]*[oT]|--(o|co|te|files)",
    "rg": r"-[^-]*[zL]|--(pre|search-zip|hostname-bin|follow)",
    "grep": r"-[^-]*R|--der",
    "wc": r"--f",
    "jq": r"-[^-]*[fL]|--from",
    "find": r"-(delete|exec|ok|fprint|fls|files0|follow|L$)",
    "printf": r"-v",
    "git": r"-O|--(ou|op|ext-diff|no-index|contents|textconv|filters)",
}
_GIT_READS = _names(
    "status diff log show blame grep shortlog describe "
    "rev-parse rev-list ls-files ls-tree cat-file merge-base"
)
_GIT_LISTS = (
    r"(branch|tag|remote)( (-[arvl]+|--(list|all|show-current|merged|no-merged)))*|stash list|worktree list"
)
_HARMLESS_VARIABLE = (
    r"(LANG|LC_\w+|TZ|CI|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|DEBUG|NODE_ENV|RUST_LOG|RUST_BACKTRACE"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)|GOOS|GOARCH|CGO_ENABLED|(?!npm_|\w*proxy)[a-z_][a-z_\d]*)="
)
_INSTALL = (
    r"(python[\d.]* -m )?pip[\d.]* (install|download|wheel)|pipx install"
    r"|uv (sync|add|lock|pip (install|sync|compile)|tool install)"
    r"|(poetry|pdm|pipenv) (install|add|sync|lock|update)|(npm|pnpm|bun) (install|i|ci|add|update)"
    r"|yarn( (install|add|upgrade)|$)|cargo (fetch|add|install|update|vendor)"
    r"|go (get|install|mod (download|tidy|vendor))|bundle (install|add|update)|gem install"
    r"|composer (install|require|update)|(conda|mamba|micromamba) (install|create)"
)
FILE_COMMANDS = _names("mkdir touch mv cp rm rmdir")


def harmless_variables(command: ShellCommand) -> bool:
    """Whether none of the variables that it sets can change which code runs, as PATH or LD_PRELOAD would."""
    return all(re.match(_HARMLESS_VARIABLE, assignment) for assignment in command.assignments)


def may_only_read(source: str) -> bool:
    """A quick test of a script's text, which saves parsing most of those that write."""
    words = source.split(maxsplit=1)
    if not words or re.search("(?<!2)>", source):
        return False
    return words[0] in _TAKE_NO_PATH | _LIST | _SHOW | _SHOW_WITH_SAFE_OPTIONS | {"find", "printf"}


def is_read_only(command: ShellCommand) -> bool:
    """Whether it changes nothing, runs nothing else, and reads only the paths that `path_arguments` gives."""
    if not harmless_variables(command):
        return False
    if not command.words:
        return True
    program, *arguments = command.texts
    if program in _TAKE_NO_PATH or (program == "command" and arguments[:1] in (["-v"], ["-V"])):
        return True
    if any(word.dynamic for word in command.words):
        return False
    if program in _LIST | _SHOW:
        return not any(text.startswith("--files0") for text in arguments)
    unsafe = _UNSAFE_OPTIONS.get("grep" if program.endswith("grep") else program)
    if unsafe and any(re.match(unsafe, text) for text in arguments):
        return False
    match program:
        case "git":
            return command.git_subcommand in _GIT_READS or bool(re.fullmatch(_GIT_LISTS, " ".join(arguments)))
        case "sed":
            options = command.options()
            prints = options.operands and re.fullmatch(r"(\d+|\$)(,(\d+|\$))?[pq]", options.operands[0].text)
            return bool(prints) and set(options.flags) <= {"-n"}
        case "uniq":  # a second operand is its output
            operands = command.options().operands
            return len(operands) < 2 and not any(word.wild for word in operands)
    return program in _SHOW_WITH_SAFE_OPTIONS or program in ("find", "printf")


def searches_dirs(command: ShellCommand) -> bool:
    """Whether it may show files that it does not name."""
    if command.program.endswith("grep"):
        return command.options().has("-r", "-R", "-d", "--recursive", "--directories")
    return command.program in ("rg", "diff") or command.texts[:2] == ["git", "grep"]


def files_read(command: ShellCommand) -> Sequence[ShellWord]:
    """The files whose content a recognised reader would see."""
    if command.program not in _SHOW | _SHOW_WITH_SAFE_OPTIONS | _OTHER_READERS:
        return ()
    if command.program not in _TAKE_A_PATTERN:
        operands = command.options().operands
        return operands[:-1] if command.program == "cp" else operands
    valued = "-e -f -F -v" if "awk" in command.program else "-e -f --regexp --file --expression"
    if command.program.endswith(("grep", "rg")):
        valued += " -A -B -C -m -g -t --glob --include --exclude --exclude-dir"
    options = command.options("-f" if command.program == "jq" else valued)
    given = command.program != "jq" and options.has("-e", "-f", "--regexp", "--file", "--expression")
    return [*options.operands[0 if given else 1 :], *options.values("-f", "--file")]


def files_written(command: ShellCommand) -> Sequence[ShellWord]:
    """The files that a recognised writer would change."""
    options = command.options()
    if command.program == "sed" and options.has("-i", "--in-place"):
        return files_read(command)
    if command.program == "cp":
        return options.operands[-1:]
    return options.operands if command.program in (*FILE_COMMANDS, "tee") else ()


def path_arguments(command: ShellCommand) -> Sequence[ShellWord]:
    """Every word of a read-only or file command that may be a path."""
    if not command.words or command.program in (*_TAKE_NO_PATH, "printf", "command"):
        return ()
    options = command.options("-f -t")
    if command.program == "cd" and (not options.operands or options.operands[0].text == "-"):
        return [plain("/")]  # somewhere that the text does not name
    values = options.values(*options.flags)
    return [*(files_read(command) if command.program in _TAKE_A_PATTERN else options.operands), *values]


def is_install(script: ShellScript) -> bool:
    """Whether it installs packages and does nothing else, except for a `cd` or a `| tail`."""
    rest = [command for command in script.cores() if not is_read_only(command)]
    return bool(rest) and not script.uncertainty and all(map(_installs, rest))


def _installs(command: ShellCommand) -> bool:
    words = [command.program, *(text for text in command.texts[1:] if text == "-m" or text[:1] != "-")]
    return bool(re.match(rf"(?:{_INSTALL})( |$)", " ".join(words)))
