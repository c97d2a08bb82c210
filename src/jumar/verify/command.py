"""What can be told of a check from its text."""

import itertools
import re
from collections.abc import Callable

_WORD = r"""(?:[^\s;&|()<>'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\[\s\S])*+")++"""
_TOKEN = re.compile(
    rf"\\\n|#.*|(?:\d{{0,3}}|&)[<>][<>&|]{{0,2}} *(?:{_WORD})?"  # a continuation, a comment, a redirection
    rf"|(?P<operator>&&|\|[|&]?|[;&\n])|(?P<word>{_WORD})"
)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl")
_WRAPPING = re.compile(r"timeout|env|time|nice|exec|command|xvfb-run|uv|poetry|run|-.*|[\d.]+[smh]?|\w+=.*")
_TASK_FILES = ("Makefile", "makefile", "GNUmakefile", "justfile")
_ALWAYS_SUCCEEDS = ("true", ":", "echo", "printf")


def _commands(check: str) -> list[tuple[str, list[str]]]:
    """Each simple command's words, with the operator before it. After a final `&` comes one with none."""
    commands: list[tuple[str, list[str]]] = [("", [])]
    for token in _TOKEN.finditer(check):
        words, word = commands[-1][1], token["word"]
        if token["operator"] and words:
            commands.append((token["operator"].replace("\n", ";").replace("|&", "|"), []))
        elif token["operator"] not in (None, "\n", ";"):  # as after `{ a; }`
            commands[-1] = (token["operator"], [])
        elif word and word not in ("{", "}") and (words or not re.match(r"\w+=", word)):
            words.append(re.sub(r"""['"\\]""", "", word))
    return [(operator, words) for operator, words in commands if words or operator == "&"]


def _succeeds(words: list[str]) -> bool:
    return words == ["exit", "0"] or any(name.rpartition("/")[2] in _ALWAYS_SUCCEEDS for name in words[:1])


def hides_failure(check: str, *, tests_were_read: bool) -> str | None:
    """The part of the check that would turn a failure into exit code 0, if there is one."""
    commands = _commands(check)
    deciding = [(operator, words) for operator, words in commands if operator != "&&" or not _succeeds(words)]
    hiding = {"||", "&"} if tests_were_read or re.search(r"\bset -\w*e", check) else {"||", "&", ";"}
    found = [(op, words) for op, words in deciding[-1:] if op in hiding and (not words or _succeeds(words))]
    if not tests_were_read and "pipefail" not in check:
        # Only the last pipeline's stages are seen when it runs.
        earlier = itertools.dropwhile(lambda command: command[0] == "|", reversed(commands))
        found += [command for command in earlier if command[0] == "|"]
    return next((" ".join([operator, *words]) for operator, words in found), None)


def scripts(check: str, read: Callable[[str], str]) -> set[str]:
    """The names of the files that the check runs as programs, also through make and npm."""
    found = _programs(check)
    if not found.isdisjoint(["make", "just"]):
        found.update(_TASK_FILES)
        for recipe in re.findall(
            r"(?m)^(?:test|check)\w*\s*:.*\n((?:[ \t].*\n?)+)", "\n".join(map(read, _TASK_FILES))
        ):
            found |= _programs(re.sub(r"(?m)^\s*[@-]*", "", recipe))
    if not found.isdisjoint(["npm", "yarn", "pnpm"]):
        for line in re.findall(r'"(?:pre|post)?test[\w:]*"\s*:\s*"(.*?)(?<!\\)"', read("package.json")):
            found |= _programs(line)
    return found


def _programs(check: str) -> set[str]:
    found: set[str] = set()
    for _, words in _commands(check):
        names = [word.rpartition("/")[2] for word in words]
        found.update(name for name in names if name.endswith(".sh"))
        names = list(itertools.dropwhile(_WRAPPING.fullmatch, names))
        found.update(names[:1])
        if names and _INTERPRETER.fullmatch(names[0]) and not {"-m", "-c", "--test"}.intersection(names):
            found.update([name for name in names[1:] if not name.startswith("-")][:1])
    return found
