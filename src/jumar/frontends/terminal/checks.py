"""The terminal's questions about the check: whether to have one, and what its known failures mean."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jumar.bootstrap.check_setup import REMEMBERED
from jumar.config.check_choices import AUTO, CheckChoices, picks_tests
from jumar.config.home import state_folder
from jumar.frontends.shared.live_output import check_with_source
from jumar.frontends.terminal.view import View
from jumar.session.controls import CheckInfo
from jumar.util.text import join_truncated, pluralize, printable, shorten

if TYPE_CHECKING:
    from jumar.frontends.terminal.chat import Chat

_OFFER = (("Yes", "work is verified only if it passes"), ("No", "/check sets one later"))
_KNOWN_FAILURES = (
    ("They may go on failing", "nothing else may break"),
    ("They must pass", "fixing them is part of the work"),
)


class KnownFailuresQuestion:
    """Asks, once in a run of the terminal, whether tests that already fail may go on failing."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._answer: bool | None = None

    async def __call__(self, failed: Sequence[str]) -> bool:
        if self._answer is None:
            names = join_truncated([shorten(printable(name), 100) for name in failed], 3)
            self._view.say(f"Failing before any change: {names}", "yellow")
            title = f"{pluralize(len(failed), 'test')} already failed. What does that mean for the verdict?"
            self._answer = await self._view.choose(title, _KNOWN_FAILURES, expected=False) == 0
        return self._answer


async def at_start(chat: "Chat", *, prompted: bool) -> None:
    """Show the check, or offer one if the user has not yet decided for this project."""
    info = chat.controls.current_info
    if info and not info.check and info.auto_check is None and not prompted:
        await offer(chat, expected=False)
    else:
        announce(chat)


def announce(chat: "Chat") -> None:
    info = chat.controls.current_info
    if info and info.check:
        check = check_with_source(info.check.command, info.check.source)
        chat.view.say(f"Changes are judged by: {check}", "dim")


async def offer(chat: "Chat", *, expected: bool = True) -> bool:
    """Offer the project's own check. Returns whether it has one."""
    choices = _choices(chat)
    await chat.controls.open()
    command = choices.command
    check = CheckInfo(command, REMEMBERED) if command else chat.controls.workspace.find_check()
    if check is None:
        return False
    chat.view.say(f"This project's check: {check_with_source(check.command, check.source)}")
    answer = await chat.view.choose("Judge each change by it?", _OFFER, expected=expected)
    if answer == 0:
        await chat.reconfigure(auto_check=True)
        announce(chat)
    choices.set_auto_check(answer == 0)
    return True


async def set_check(chat: "Chat", command: str) -> None:
    """For /check with a command, `auto` or `off`."""
    choices = _choices(chat)
    if command == "off":
        await chat.reconfigure(check=None, auto_check=False, target=())
        if choices.auto_check:
            choices.set_auto_check(False)
        chat.view.say("There is no check. /check auto brings back the project's own.")
    elif command == AUTO:
        choices.forget()
        await chat.reconfigure(check=None, auto_check=True)
        choices.set_auto_check(True)
        announce(chat)
    else:
        await chat.reconfigure(check=command)
        chat.view.say(f"Each turn is now judged by: {command}")
        if program := chat.controls.workspace.missing_program(command):
            chat.view.say(f"{printable(program)} is not on PATH, so this check is not remembered.", "yellow")
        elif not picks_tests(command):
            choices.remember(command)
            choices.set_auto_check(True)
            chat.view.say("It is remembered for this project. /check auto forgets it.", "dim")


def _choices(chat: "Chat") -> CheckChoices:
    return CheckChoices(state_folder(chat.controls.options.variables), chat.root)
