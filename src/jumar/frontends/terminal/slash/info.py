"""Slash commands that show a session's state."""

from jumar.core.journal_queries import net_deltas
from jumar.core.usage import spent_by, total_spent
from jumar.frontends.shared.untested import current_evidence, untested_lines
from jumar.frontends.shared.wording import describe_context_usage
from jumar.frontends.terminal.chat_controller import ChatController
from jumar.permissions.modes import MODES
from jumar.util.errors import UsageError
from jumar.util.text import shorten


async def diff(chat: ChatController, _: str) -> None:
    await chat.controls.open()
    changes = chat.controls.workspace.describe_changes(net_deltas(chat.controls.events))
    evidence = current_evidence(chat.controls.events)
    for change in changes:
        chat.view.print(f"{change.path} ({change.kind})", "bold")
        chat.view.diff(change.diff, untested_lines(evidence, change.path))
    if not changes:
        chat.view.print("This session has changed no file.")


async def context(chat: ChatController, _: str) -> None:
    heading, *shares = describe_context_usage(await chat.controls.window())
    chat.view.print(heading, "bold")
    chat.view.print("\n".join(shares))


async def cost(chat: ChatController, _: str) -> None:
    await chat.controls.open()
    events = chat.controls.events
    rows = [("Total", str(total_spent(events)))]
    for totals in (
        spent_by(events, lambda reply: reply.model),
        spent_by(events, lambda reply: reply.purpose),
        spent_by(events, lambda reply: reply.agent.rpartition("#")[0] or "main agent"),
    ):
        rows += [(name, str(total)) for name, total in totals.items() if len(totals) > 1]
    chat.view.table(rows)


async def memory(chat: ChatController, argument: str) -> None:
    if (store := await chat.controls.memory()) is None:
        raise UsageError("Memory is off in this session. Start it with --memory.")
    match argument.split(maxsplit=1):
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
        chat.view.print(heading or "No memories found. /memory add TEXT saves a preference.")
    chat.view.table([(fact.id, f"{fact.text} ({fact.scope} {fact.kind})") for fact in facts])


async def agents(chat: ChatController, _: str) -> None:
    subagents = (await chat.controls.info()).subagents
    chat.view.table([(agent.name, shorten(agent.description, 200)) for agent in subagents])


async def permissions(chat: ChatController, mode: str) -> None:
    if mode:
        await chat.session.set_mode(mode)
    info = await chat.controls.info()
    others = ", ".join(name for name in MODES if name != info.mode)
    rows = [("mode", f"{info.mode} (others: {others})")]
    if not mode:
        rules = chat.controls.permissions.rules()
        rule_rows = {(rule.behaviour, f"{rule.text}  ({rule.source})") for rule in rules}
        rows += [("sandbox", info.sandbox), *sorted(rule_rows, reverse=True)]
    chat.view.table(rows)


async def doctor(chat: ChatController, _: str) -> None:
    from jumar.integrations.doctor import diagnose

    findings = await diagnose(chat.controls.options)
    chat.view.table([(one.topic, one.text) for one in findings if one.level != "fault"])
    for finding in findings:
        if finding.level == "fault":
            chat.view.print(f"{finding.topic}: {finding.text}", "red")
