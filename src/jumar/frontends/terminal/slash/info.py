"""Commands that show what the session has."""

from typing import TYPE_CHECKING

from jumar.checkpoints.diff import describe_changes
from jumar.core.usage import spent, spent_by
from jumar.frontends.page.changes import net_deltas
from jumar.frontends.shared.wording import window_lines
from jumar.permissions.modes import MODES
from jumar.util.errors import UsageError
from jumar.util.text import shorten

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat


async def diff(chat: "Chat", _: str) -> None:
    main = await chat.controls.open()
    changes = describe_changes(net_deltas(main.log.events), main.parts.guard.snapshots.content)
    for change in changes:
        chat.view.say(f"{change.path} ({change.kind})", "bold")
        chat.view.diff(change.diff)
    if not changes:
        chat.view.say("This session has changed no file.")


async def context(chat: "Chat", _: str) -> None:
    heading, *shares = window_lines(await chat.controls.window())
    chat.view.say(heading, "bold")
    chat.view.say("\n".join(shares))


async def cost(chat: "Chat", _: str) -> None:
    events = (await chat.controls.open()).log.events
    rows = [("In all", str(spent(events)))]
    for totals in (
        spent_by(events, lambda reply: reply.model),
        spent_by(events, lambda reply: reply.purpose),
        spent_by(events, lambda reply: reply.agent.rpartition("#")[0] or "main agent"),
    ):
        rows += [(name, str(total)) for name, total in totals.items() if len(totals) > 1]
    chat.view.table(rows)


async def memory(chat: "Chat", given: str) -> None:
    if (store := (await chat.controls.open()).memory) is None:
        raise UsageError("Memory is off in this session. Start it with --memory.")
    match given.split(maxsplit=1):
        case [] | ["list"]:
            facts, heading = store.facts(), ""
        case ["add", text]:
            facts, heading = [store.add(text)], "Saved:"
        case ["forget", text]:
            facts, heading = store.forget(text), "Forgotten:"
        case ["search", text]:
            facts, heading = store.search(text), ""
        case _:
            raise UsageError("Use /memory alone, or with add TEXT, search WORDS or forget ID.")
    if heading or not facts:
        chat.view.say(heading or "Nothing is found. /memory add TEXT saves a preference.")
    chat.view.table([(fact.id, f"{fact.text} ({fact.scope} {fact.kind})") for fact in facts])


async def agents(chat: "Chat", _: str) -> None:
    helpers = (await chat.controls.open()).parts.knowledge.helpers
    chat.view.table([(name, shorten(helper.description, 200)) for name, helper in helpers.items()])


async def skills(chat: "Chat", _: str) -> None:
    from jumar.frontends.terminal.slash import find_command

    parts, rows = (await chat.controls.open()).parts, []
    for one in parts.knowledge.skills.all:
        hidden = one.user_invocable and find_command(f"/{one.name}")
        note = " (jumar's own command has this name, and wins)" * bool(hidden)
        rows.append(("/" * one.user_invocable + one.name, shorten(one.description, 200) + note))
    rows += [(f"/{prompt.name}", shorten(prompt.description, 200)) for prompt in parts.mcp.prompts()]
    if not rows:
        chat.view.say("There are no skills. Put one in .jumar/skills/NAME/SKILL.md, or under .claude/.")
    chat.view.table(rows)


async def permissions(chat: "Chat", mode: str) -> None:
    if mode:
        await chat.session.set_mode(mode)
    main = await chat.controls.open()
    others = ", ".join(name for name in MODES if name != main.parts.mode)
    rows = [("mode", f"{main.parts.mode} (the others: {others})"), ("sandbox", main.site.workspace.sandbox)]
    rules = dict.fromkeys(
        (rule.behaviour, f"{rule.text}  ({rule.source})") for rule in await chat.controls.rules()
    )
    chat.view.table(rows[:1] if mode else [*rows, *sorted(rules, reverse=True)])


async def doctor(chat: "Chat", _: str) -> None:
    from jumar.integrations.doctor import examine

    findings = await examine(chat.controls.options)
    chat.view.table([(one.topic, one.text) for one in findings if one.level != "fault"])
    for fault in (one for one in findings if one.level == "fault"):
        chat.view.say(f"{fault.topic}: {fault.text}", "red")
