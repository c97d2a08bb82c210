"""The slash commands. To add one, write its function and give it a row here."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from jumar.frontends.terminal.slash import history as past
from jumar.frontends.terminal.slash import info as looking
from jumar.frontends.terminal.slash import servers, work
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat


class Command(NamedTuple):
    name: str
    takes: str
    about: str
    action: Callable[["Chat", str], Awaitable[None]]
    at_once: bool = False
    """It need not wait for a running turn. Such a command asks the user nothing."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.takes}".rstrip()

    async def run(self, chat: "Chat", argument: str) -> None:
        if argument and not self.takes:
            raise UsageError(f"/{self.name} takes nothing after it.")
        await self.action(chat, argument)


KEYS = (
    ("Enter", "send; while it works, steer it at its next step"),
    ("Tab", "complete; while it works, queue for after the turn"),
    ("Ctrl-J", "new line (also Alt-Enter, or \\ then Enter)"),
    ("Esc", "interrupt; twice, rewind"),
    ("Shift-Tab", "next permission mode"),
    ("Ctrl-O", "print in full what was folded, the latest first"),
    ("Up, Ctrl-R", "earlier prompts, and search in them"),
    ("Ctrl-G", "write the prompt in $EDITOR"),
    ("Ctrl-C", "interrupt, or clear the draft; twice, leave"),
)


async def _help(chat: "Chat", _: str) -> None:
    rows = [(command.usage, command.about) for command in COMMANDS]
    rows += [("", ""), ("@FILE", "attach a file or an image"), ("!COMMAND", "run it in the sandbox")]
    chat.view.table([*rows, *([("", ""), *KEYS] if chat.view.has_keys else [])])


async def _exit(chat: "Chat", _: str) -> None:
    chat.over = True


COMMANDS = (
    Command("help", "", "commands and keys", _help, at_once=True),
    Command("model", "[NAME]", "switch the model", work.model),
    Command("plan", "[TASK]", "plan first, and change nothing until you approve", work.plan),
    Command("check", "[COMMAND|auto|off]", "set the check that gives the verdict, or run it", work.check),
    Command("fix", "[OBJECTIVE]", "make the failing check pass, with tests protected", work.fix),
    Command("diff", "", "all that this session has changed", looking.diff, at_once=True),
    Command("undo", "", "take back the last turn, files and all", past.undo),
    Command("redo", "", "restore what was taken back", past.redo),
    Command("rewind", "[CHECKPOINT]", "go back to before an earlier prompt", past.rewind),
    Command("fork", "", "go on in a copy of this session", past.fork),
    Command("resume", "[ID]", "take up an earlier session", past.resume),
    Command("compact", "[FOCUS]", "summarise the conversation to make room", work.compact),
    Command("context", "", "what fills the model's window", looking.context, at_once=True),
    Command("cost", "", "tokens and money so far", looking.cost, at_once=True),
    Command("memory", "[ACTION TEXT]", "lasting facts: list, add, search or forget", looking.memory, True),
    Command("agents", "", "the helpers that it can call on", looking.agents, at_once=True),
    Command("skills", "", "your skills and commands", looking.skills, at_once=True),
    Command("mcp", "[ACTION NAME]", "MCP servers: list, reconnect, enable or disable", servers.mcp),
    Command("permissions", "[MODE]", "show the rules, or set the mode", looking.permissions, at_once=True),
    Command("init", "[NOTES]", "have it write a first AGENTS.md", work.init),
    Command("clear", "", "start the conversation anew", work.clear),
    Command("doctor", "", "the set-up, each fault with its fix", looking.doctor),
    Command("exit", "", "leave; the session can be resumed", _exit, at_once=True),
)


def find_command(line: str) -> tuple[Command, str] | None:
    """With what follows its name. None for any other line, a skill's included."""
    name, *rest = line.split(maxsplit=1) or [""]
    name = "/exit" if name == "/quit" else name.lower()
    return next(((one, "".join(rest).strip()) for one in COMMANDS if name == f"/{one.name}"), None)


def refuse_a_slip(name: str, skills: Iterable[str]) -> None:
    """For a name that is no command's and no skill's."""
    import difflib

    near = difflib.get_close_matches(name[:100], [*(one.name for one in COMMANDS), *skills], 1)
    hint = f"Did you mean /{near[0]}?" if near else "To send this as a prompt, put a word before the slash."
    raise UsageError(f"There is no command /{name[:100]}. {hint} /help and /skills list them.")
