"""What the keys do. The rest are prompt_toolkit's Emacs bindings."""

import time
import unicodedata
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from jumar.frontends.terminal.completer import completes, meant
from jumar.util.text import replace_surrogates

if TYPE_CHECKING:
    from jumar.frontends.terminal.terminal import Terminal

_TWICE_SECONDS = 1.0
_JOINER = "\u200d"


def last_character(text: str) -> int:
    """How many code points make up the last character as it is seen: with its accents, tones and joins."""
    start = len(text) - 1
    while start > 0:
        char, before = text[start], text[start - 1]
        attached = unicodedata.category(char) in ("Mn", "Me") or "\U0001f3fb" <= char <= "\U0001f3ff"
        if before == "\n" or not (attached or _JOINER in (char, before)):
            break
        start -= 1
    flag_letters = len(text) - len(text.rstrip("".join(map(chr, range(0x1F1E6, 0x1F200)))))
    return 2 if flag_letters and flag_letters % 2 == 0 else len(text) - max(start, 0)


def next_character(text: str) -> int:
    return max(
        (size for size in range(1, min(len(text), 16) + 1) if last_character(text[:size]) == size), default=0
    )


def bindings(terminal: "Terminal") -> KeyBindings:
    keys = KeyBindings()
    _for_editing(keys, terminal)
    _for_the_draft(keys, terminal)
    _for_questions(keys, terminal)
    _for_stopping(keys, terminal)
    return keys


def _for_editing(keys: KeyBindings, terminal: "Terminal") -> None:
    unselected = Condition(lambda: terminal.screen.current_buffer.selection_state is None) & ~is_searching

    @keys.add("backspace", filter=unselected)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.delete_before_cursor(last_character(buffer.document.text_before_cursor[-64:]))
        if buffer is terminal.draft and completes(buffer.document):
            buffer.start_completion()

    @keys.add("delete", filter=unselected)
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.delete(next_character(event.current_buffer.document.text_after_cursor))

    @keys.add("left", filter=unselected)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.cursor_position -= last_character(buffer.document.text_before_cursor[-64:])

    @keys.add("right", filter=unselected)
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.cursor_position += next_character(
            event.current_buffer.document.text_after_cursor
        )

    @keys.add(Keys.BracketedPaste)
    def _(event: KeyPressEvent) -> None:
        text = replace_surrogates(event.data).replace("\r\n", "\n").replace("\r", "\n")
        if text.strip():
            terminal.chat.pasted[:] = [*terminal.chat.pasted[-99:], text.strip()[:200]]
        event.current_buffer.insert_text(text)

    @keys.add("c-o")
    def _(event: KeyPressEvent) -> None:
        if not terminal.transcript.unfold():
            terminal.hint = "Nothing more is folded."

    @keys.add("c-l")
    def _(event: KeyPressEvent) -> None:
        terminal.screen.wipe()

    @keys.add("c-z")
    def _(event: KeyPressEvent) -> None:
        terminal.screen.suspend()


def _for_the_draft(keys: KeyBindings, terminal: "Terminal") -> None:
    draft, worker = terminal.draft, terminal.worker
    drafting = Condition(lambda: terminal.screen.current_buffer is draft)

    def send(*, later: bool) -> None:
        if line := replace_surrogates(draft.text).strip():
            draft.reset(append_to_history=True)
            worker.send(line, later=later)
        elif not later:
            worker.go_on()

    @keys.add("enter", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        if event.data not in ("\r", ""):  # Shift-Enter, where the terminal tells it apart
            draft.insert_text("\n")
        elif chosen := meant(draft.complete_state, terminal.chat.root):
            draft.apply_completion(chosen)
        elif draft.document.char_before_cursor == "\\" and draft.cursor_position:
            draft.delete_before_cursor()
            draft.insert_text("\n")
        else:
            send(later=False)

    @keys.add("c-j", filter=drafting)
    @keys.add("escape", "enter", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        draft.insert_text("\n")

    @keys.add("tab", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        if (state := draft.complete_state) and state.completions:
            draft.apply_completion(state.current_completion or state.completions[0])
        elif terminal.dialog:
            terminal.turn_to_dialog()
        elif completes(draft.document):
            draft.start_completion(select_first=True)
        elif worker.job:
            send(later=True)

    @keys.add("s-tab", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        worker.aside(terminal.chat.cycle_mode())

    @keys.add("up", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        if not draft.text and (waiting := worker.take_back()):
            draft.insert_text(waiting)
        else:
            draft.auto_up()

    @keys.add("down", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        if (state := draft.complete_state) and state.complete_index is None:
            draft.complete_next()  # the first is marked from the start
        draft.auto_down()

    @keys.add("c-g", filter=drafting)
    @keys.add("c-x", "c-e", filter=drafting)
    def _(event: KeyPressEvent) -> None:
        async def edit() -> None:
            await draft.open_in_editor()
            terminal.chat.pasted += [draft.text.strip()[:200]] * bool(draft.text.strip())

        worker.aside(edit())

    @keys.add("c-d", filter=drafting & Condition(lambda: not draft.text))
    def _(event: KeyPressEvent) -> None:
        terminal.leave()


def _for_questions(keys: KeyBindings, terminal: "Terminal") -> None:
    answering = Condition(lambda: terminal.answering)

    @keys.add("enter", filter=answering)
    @keys.add("up", filter=answering)
    @keys.add("down", filter=answering)
    @keys.add("tab", filter=answering)
    def _(event: KeyPressEvent) -> None:
        assert terminal.dialog
        if (key := event.key_sequence[0].key) == Keys.Enter:
            terminal.dialog.accept()
        else:
            terminal.dialog.move(-1 if key == Keys.Up else 1)


def _for_stopping(keys: KeyBindings, terminal: "Terminal") -> None:
    draft, worker = terminal.draft, terminal.worker
    pressed: dict[str, float] = {}

    def twice(key: str) -> bool:
        if time.monotonic() - pressed.pop(key, -_TWICE_SECONDS) < _TWICE_SECONDS:
            return True
        pressed[key] = time.monotonic()
        return False

    def stops_something() -> bool:
        if (dialog := terminal.dialog) and not dialog.interrupts:
            dialog.settle(None)
        else:
            worker.interrupt()
        return bool(dialog or worker.job)

    @keys.add("escape", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        if draft.complete_state:
            draft.cancel_completion()
        elif not stops_something() and twice("escape"):
            worker.start(terminal.chat.submit("/rewind"))

    @keys.add("c-c", filter=~is_searching)
    @keys.add(Keys.SIGINT)
    def _(event: KeyPressEvent) -> None:
        if stops_something():
            return
        if draft.text:
            draft.reset(append_to_history=True)
        elif terminal.last_hint == (again := "Press Ctrl-C again to leave."):
            terminal.leave(130)
        else:
            terminal.hint = again
