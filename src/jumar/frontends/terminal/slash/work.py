"""Commands that set how the work is done, or start some."""

from typing import TYPE_CHECKING

from jumar.bootstrap.models import model_settings
from jumar.context.prompt import prompt_text
from jumar.frontends.terminal import checks
from jumar.session.turn.preparation import DEFAULT_OBJECTIVE
from jumar.util.errors import UsageError

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat


async def model(chat: "Chat", name: str) -> None:
    if not (name := name or await _pick_model(chat)):
        return
    if chat.controls.main:
        await chat.session.set_model(name)
    else:
        await chat.reconfigure(model=name)
    chat.view.say(f"The model is {(await chat.controls.open()).parts.models.main.info.name}.")


async def _pick_model(chat: "Chat") -> str:
    from jumar.models.catalogue.listing import list_models

    parts = (await chat.controls.open()).parts
    environ, in_use = {**parts.options.variables, **parts.settings.env}, parts.models.main.info.name
    settings, cache = model_settings(parts.options, parts.settings), parts.record.state / "models"
    rows = [(in_use, "in use")]
    for listing in await list_models(environ, settings, cache, only=None, in_use=in_use):
        for offer in listing.models:
            price = offer.price
            note = f"${price.input:g} in, ${price.output:g} out per million" if price and price.output else ""
            rows += [(offer.name, note)] * (offer.name != in_use)
    index = await chat.view.choose("Which model? For any other: /model PROVIDER/NAME", rows)
    return rows[index][0] if index else ""


async def plan(chat: "Chat", task: str) -> None:
    parts = (await chat.controls.open()).parts
    if parts.mode == "plan" and not task:
        await chat.session.set_mode(parts.mode_after_plan)
        chat.view.say(f"Plan mode is over. The mode is {parts.mode}.")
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
    main = await chat.controls.open()
    if main.parts.check:
        await chat.shell(main.parts.check.command)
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
