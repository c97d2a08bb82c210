"""The command line's flags. It imports next to nothing, so that `--help` is instant."""

import argparse
import os
import re
from typing import Any, NoReturn

from jumar.core.version import __version__
from jumar.frontends.flags.unsupported import add_foreign_flags
from jumar.util.errors import UsageError

COMMANDS = ("fix", "demo", "doctor", "init", "context")
SUBCOMMANDS = {
    **dict.fromkeys(("sessions", "show", "export", "import"), "sessions"),
    **dict.fromkeys(("undo", "redo", "rewind"), "restore"),
    **{name: name for name in ("answer", "memory", "models", "mcp", "acp", "serve", "completions")},
    **{name: name for name in ("batch", "eval")},
}
"""Commands with flags of their own, and the module of each."""
_USAGE = """jumar [PROMPT]            work with the agent in the terminal
       jumar -p PROMPT           one headless run; piped input is added to the prompt
       jumar fix [OBJECTIVE]     make the failing check pass, with the tests protected
       jumar demo [calc]         run `fix` on a fresh copy of a bundled project
       jumar doctor              show the model, sandbox and settings as found, each fault with its fix
       jumar sessions | show ID  list this folder's sessions, or print one's timeline
       jumar undo | redo         take back the latest turn, or restore it
       jumar rewind [ID] [N]     list checkpoints, or return to one
       jumar export ID | import  move a session between stores or machines
       jumar answer ID CHOICE    approve, revise or reject what a paused run waits for
       jumar batch TASKS         run many tasks, each in its own copy, and collect their patches
       jumar eval SUITE          measure configurations on tasks with held-out tests
       jumar init                have the agent write a first AGENTS.md
       jumar context             show what fills the model's window
       jumar memory ...          add, list, search or forget lasting facts
       jumar models              list the models that are usable here
       jumar mcp ...             add, list or remove MCP servers, or serve jumar as one
       jumar acp | serve         run behind an editor, or behind an HTTP API
       jumar completions SHELL   print completions for bash, zsh or fish"""
STREAM_FLAGS = (
    *("include_partial_messages", "include_hook_events", "forward_subagent_text", "replay_user_messages"),
)
_OF_A_SINGLE_RUN = (
    (
        ("resume", "continue_latest", "fork", "resume_at", "resume_drops_turn", "session_id"),
        "each task has a session of its own",
    ),
    (("attempts", "webhook"), "that is for a single run"),
    (("input_format", "output_format", *STREAM_FLAGS), "it has its own input and output"),
    (("permission_prompt_tool", "permission_prompts"), "it has its own way with questions"),
)
_SPELLINGS = {"continue_latest": "--continue", "fork": "--fork-session", "resume_at": "--resume-session-at"}
_EXIT_CODES = "Exit codes: 0 done, 1 not done, 2 bad usage or settings, 3 paused, 130 interrupted."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


class _Rules(argparse.Action):
    """Takes rules as Claude Code does: many words, each with commas or spaces between its rules."""

    def __call__(self, parser: object, found: argparse.Namespace, values: Any, flag: object = None) -> None:
        rules = getattr(found, self.dest) or []
        for index, value in enumerate(values):
            parts = re.findall(r"[^\s,(]*\(.*?\)(?=[\s,]+(?:[A-Z*]|mcp__)|[\s,]*$)|[^\s,]+", value, re.DOTALL)
            if index and not all(re.match(r"[A-Z*]|mcp__", part) for part in parts):
                found.swallowed = [*found.swallowed, *values[index:]]  # the prompt came after the rules
                break
            rules += parts
        setattr(found, self.dest, rules)


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _one_value_each(argv: list[str]) -> list[str]:
    """`--add-dir a b` names two folders, as in Claude Code. A word that names none begins the prompt."""
    words: list[str] = []
    for word in argv:
        flag = words[-2] if len(words) > 1 and word not in COMMANDS and not word.startswith("-") else ""
        if (flag == "--add-dir" and os.path.isdir(os.path.expanduser(word))) or (
            flag == "--mcp-config" and re.fullmatch(r'\S+\.json|\s*\{.*"mcpServers".*', word, re.DOTALL)
        ):
            words.append(flag)
        words.append(word)
    return words


def parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(
        "jumar",
        _USAGE,
        "A coding agent for any model: checked, confined and light.",
        _EXIT_CODES,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument("-v", "--version", action="version", version=f"jumar {__version__}")
    parser.add_argument("-p", "--print", action="store_true", help="run one turn and exit")
    parser.add_argument(
        "--model", metavar="PROVIDER/NAME", help="default: by the first key found, else embedded"
    )
    parser.add_argument("--output-format", choices=["text", "json", "stream-json"], default="text")
    parser.add_argument(
        "-y", "--yes", action="store_true", help="agree to a model download or an unconfined check"
    )
    parser.add_argument("--debug", action="store_true", help="log events and timings, without secrets")
    parser.add_argument("--debug-file", metavar="FILE", help="the same, to that file")

    add = parser.add_argument_group("sessions").add_argument
    add(
        "-c",
        "--continue",
        dest="continue_latest",
        action="store_true",
        help="go on with this folder's latest",
    )
    add("-r", "--resume", metavar="ID", help="go on with that session; its flags hold unless given again")
    add("--fork-session", dest="fork", action="store_true", help="go on in a copy, and leave it as it is")
    add("--resume-session-at", dest="resume_at", metavar="CHECKPOINT-or-UUID", help="go on from there")
    add("--resume-drops-turn", metavar="UUID", help="refuse if more than that prompt's turn is left behind")
    add("--session-id", metavar="UUID", help="the id for a new session")
    add("--store", choices=["json", "sqlite"], help="where a new session is kept (json)")
    add("--no-session-persistence", dest="persist", action="store_false", help="keep nothing of it")

    add = parser.add_argument_group("the model").add_argument
    add("--fallback-model", metavar="MODEL", help="takes over after lasting overload")
    add("--effort", metavar="LEVEL", help="low, medium, high, xhigh or max")
    add("--thinking", choices=["adaptive", "enabled", "disabled"])
    add("--max-thinking-tokens", metavar="N", type=int, help="for models that think within a budget")
    add("--json-schema", metavar="JSON-or-FILE", help="the answer is JSON that is valid for this schema")
    for name, verb in (("system-prompt", "replaces"), ("append-system-prompt", "adds to")):
        add(f"--{name}", metavar="TEXT", help=f"{verb} jumar's guidance")
        add(f"--{name}-file", metavar="FILE", help="the same, from a file")

    add = parser.add_argument_group("ways of working").add_argument
    add("--plan", action="store_true", help="make a plan before any work")
    add("--planning-model", metavar="MODEL", help="a cheaper model for that plan")
    add("--reasoning", action="store_true", help="draft and refine an approach first")
    add("--team", action="store_true", help="a lead delegates to an explorer, an engineer and a tester")
    add("--no-guided", dest="guided", action="store_false", default=None, help="skip fix's guided repair")
    add("--review", action="store_true", help="have the result approved; pauses if nobody is there")
    add("--webhook", metavar="URL", help="pause for answers, and send each question and the end there")
    add("--agent", metavar="NAME", help="work as that agent")
    add("--agents", metavar="JSON-or-FILE", help="define more helpers")
    add("--tools", metavar="LIST", type=_names, help="which built-in tools exist")
    add("--memory", action=argparse.BooleanOptionalAction, help="recall and save lasting facts")
    add("--compaction", action=argparse.BooleanOptionalAction, help="make room when the window fills")

    add = parser.add_argument_group("checking").add_argument
    add("--check", metavar="CMD", help="the command whose result is the verdict, or auto")
    switch = argparse.BooleanOptionalAction
    add("--auto-check", action=switch, help="find the project's check, as fix does")
    add("--allow-known-failures", action=switch, help="tests that failed before the work may still fail")
    add(
        "--target",
        metavar="TEXT",
        action="append",
        help="tests whose id contains TEXT must pass; implies --allow-known-failures (repeats)",
    )
    add("--allow-test-changes", action=switch, help="existing tests and snapshots may be changed")
    add(
        "--protect",
        metavar="GLOB",
        action="append",
        default=[],
        help="paths that no tool may change (repeats)",
    )
    add("--attempts", metavar="N", type=int, help="try N times at once, and apply the first that is verified")
    add("--check-rounds", metavar="N", type=int, help="how often failures go back to the model (4)")
    add("--check-timeout", metavar="SECONDS", type=float, help="for one run of the check (600)")

    add = parser.add_argument_group("confinement").add_argument
    add("--sandbox", metavar="NAME", help="auto (the default), bubblewrap, landlock, seatbelt, e2b or none")
    add("--add-dir", dest="add_dirs", metavar="DIR", action="append", help="another writable folder")
    add(
        "--allow-port",
        dest="allow_ports",
        metavar="N",
        type=int,
        action="append",
        help="a host port that commands may use",
    )
    add(
        "--publish-port",
        dest="publish_ports",
        metavar="N",
        type=int,
        action="append",
        help="a sandbox port to open on localhost",
    )

    add = parser.add_argument_group("permissions and settings").add_argument
    add(
        "--permission-mode",
        metavar="MODE",
        help="sandboxed (the default), default, acceptEdits, plan, dontAsk or bypassPermissions",
    )
    for name, verb in (("allowed", "allow"), ("disallowed", "deny")):
        flags = (f"--{name}Tools", f"--{name}-tools")
        add(*flags, dest=f"{name}_tools", metavar="RULE", nargs="+", action=_Rules, help=f"{verb} rules")
    add("--trust", action="store_true", help="trust this folder's settings as they are now")
    add("--settings", metavar="FILE-or-JSON", action="append", help="more settings")
    add("--mcp-config", metavar="FILE-or-JSON", action="append", help="more MCP servers (repeats)")
    add("--strict-mcp-config", action="store_true", help="use no MCP servers but those")
    add(
        "--bare",
        action="store_true",
        help="no hooks, instructions, memory, agents or MCP servers but by flags",
    )
    add("--setting-sources", metavar="LIST", type=_names, help="which of user,project,local to read")
    add(
        "--dangerously-skip-permissions",
        dest="permission_mode",
        action="store_const",
        const="bypassPermissions",
        help="never ask; the sandbox still holds",
    )

    add = parser.add_argument_group("for programs").add_argument
    add("--input-format", choices=["text", "stream-json"], default="text")
    add("--include-partial-messages", action="store_true", help="stream-json: replies as they are written")
    add("--include-hook-events", action="store_true", help="stream-json: each run of a hook")
    add("--forward-subagent-text", action="store_true", help="stream-json: helpers' words too")
    add("--replay-user-messages", action="store_true", help="stream-json: each prompt, with its uuid")
    add("--permission-prompt-tool", metavar="TOOL", help="who is asked: stdio, or an MCP tool")
    add("--permission-prompts", choices=["host", "none"], default="host", help="none denies instead")
    add_foreign_flags(parser)

    add = parser.add_argument_group("limits for one turn (none by default)").add_argument
    add("--max-turns", metavar="N", type=int, help="model calls")
    add("--max-tokens", metavar="N", type=int, help="tokens read and written, cached ones too")
    add("--max-seconds", metavar="N", type=float, help="time, the check's included")
    add("--max-budget-usd", metavar="N", type=float, help="cost, over the whole session")

    parser.set_defaults(swallowed=[], reads_stdin=True)
    # Intermixed parsing does not honour `--`, after which everything is the prompt.
    split = argv.index("--") if "--" in argv else len(argv)
    arguments = parser.parse_intermixed_args(_one_value_each(argv[:split]))
    words = [*arguments.words, *arguments.swallowed]
    arguments.command = words.pop(0) if words and words[0] in COMMANDS and not arguments.print else None
    arguments.prompt = " ".join([*words, *argv[split + 1 :]])
    return arguments


def refuse_needless(arguments: argparse.Namespace, command: str, *, prints_result: bool = False) -> None:
    """For a command that runs many sessions, and so has no use for the flags of a single run."""
    usual = parse([])
    given = {name for name, value in vars(arguments).items() if value != getattr(usual, name)}
    if prints_result and arguments.output_format == "json":
        given.remove("output_format")
    for flags, reason in _OF_A_SINGLE_RUN:
        for name in filter(given.__contains__, flags):
            flag = _SPELLINGS.get(name, f"--{name.replace('_', '-')}")
            flag += f" {arguments.output_format}" * (name == "output_format")
            raise UsageError(f"{command} takes no {flag}, since {reason}. Leave it out.")


def asks_for_json(argv: list[str]) -> bool:
    """Known even when the rest of the line cannot be parsed."""
    serves = argv[:1] in (["acp"], ["mcp"], ["serve"])
    return not serves and bool(re.search("--output-format[ =](stream-)?json", " ".join(argv)))
