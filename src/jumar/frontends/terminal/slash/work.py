"""Commands that set how the work is done, or start some."""

from typing import TYPE_CHECKING

from jumar.context.prompt import prompt_text
from jumar.frontends.terminal import checks
from jumar.session.turn.preparation import DEFAULT_OBJECTIVE
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat


async def model(chat: "Chat", name: str) -> None:
    if not (name := name or await _pick_model(chat)):
        return
    if chat.controls.is_open:
        await chat.session.set_model(name)
    else:
        await chat.reconfigure(model=name)
    chat.view.say(f"The model is {(await chat.controls.info()).model.name}.")


async def _pick_model(chat: "Chat") -> str:
    in_use = (await chat.controls.info()).model.name
    rows = [(in_use, "in use")]
    for listing in await chat.controls.list_models():
        for offer in listing.models:
            price = offer.price
            note = f"${price.input:g} in, ${price.output:g} out per million" if price and price.output else ""
            if offer.name != in_use:
                rows.append((offer.name, note))
    index = await chat.view.choose("Which model? For any other: /model PROVIDER/NAME", rows)
    return rows[index][0] if index else ""


async def plan(chat: "Chat", task: str) -> None:
    info = await chat.controls.info()
    if info.mode == "plan" and not task:
        await chat.session.set_mode(info.mode_after_plan)
        chat.view.say(f"Left plan mode. The mode is {info.mode_after_plan}.")
        return
    await chat.session.set_mode("plan")
    if task:
        await chat.turn(task)
    else:
        chat.view.say("Plan mode: nothing is changed until you approve a plan. /plan again leaves it.")


async def check(chat: "Chat", command: str) -> None:
    if command:
        await checks.set_check(chat, command)
        return
    info = await chat.controls.info()
    if info.check:
        await chat.shell(info.check.command)
    elif not await checks.offer(chat):
        raise UsageError("No check is set, and none was found. Set one with /check COMMAND.")


async def fix(chat: "Chat", objective: str) -> None:
    await chat.reconfigure(fix=True)
    checks.announce(chat)
    try:
        await chat.turn(objective or DEFAULT_OBJECTIVE)
    finally:
        await chat.controls.configure(fix=False)
    await chat.controls.open()


async def init(chat: "Chat", notes: str) -> None:
    await chat.turn(prompt_text("init") + (notes and f"\n\nThe user adds: {notes}"), typed=False)


async def compact(chat: "Chat", focus: str) -> None:
    if await chat.controls.compact(focus) is None:
        chat.view.say("Nothing was compacted.")


async def clear(chat: "Chat", _: str) -> None:
    await chat.controls.clear()
    chat.view.say("The conversation starts anew. /rewind still reaches what came before.")
