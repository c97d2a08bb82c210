"""Renders the pinned state as the texts that open a compacted conversation."""

from collections.abc import Sequence

from jumar.context.compaction.truncation import OverflowFile, excerpt, last_that_fit, notes_block, size_cap
from jumar.core.conversation import REQUESTS_LABEL, Conversation, harness_block, user_texts
from jumar.core.pinned_state import PinnedState, UserRequest
from jumar.core.protocols.snapshots import Delta
from jumar.core.tokens import part_tokens, text_tokens
from jumar.core.types.checks import CheckRun
from jumar.core.types.todos import format_checklist
from jumar.util.text import pluralize, printable, shorten

LabelledText = tuple[str, str]
_HEAD_LABELS = ("compaction", "summary", "digest", "changed files", "last check", "to-do list")
_MAX_FAILURES_LISTED = 10
_OVERHEAD = 12  # tokens of framing around each text


class PinnedText:
    """What must be repeated, within `tokens`, once the first `dropped` messages are gone."""

    def __init__(self, conversation: Conversation, dropped: int, tokens: int) -> None:
        messages, pinned = conversation.messages(), conversation.pinned
        self._tokens = tokens
        remaining = set(user_texts(messages[dropped:]))
        self._past: list[str] = []
        current: list[LabelledText] = []
        for request in pinned.requests:
            for text in request.texts:
                if not text.strip() or text in remaining:
                    continue
                if request.ended:
                    self._past.append(f'<user request="{_outcome(request)}">\n{text}\n</user>')
                else:
                    current.append((REQUESTS_LABEL, f'<user request="current">\n{text}\n</user>'))
        reminders = [(pin, harness_block(text)) for pin, text in pinned.reminders.items()]
        self._status_notes = _status_notes(pinned)
        self._active = [(pin, text) for pin, text in reminders if text not in remaining] + current
        if dropped >= len(messages):
            self._active += _unseen_reminders(conversation, user_texts(messages[-1:]))
        self.images = _images_kept(conversation, dropped, tokens // 2)
        images = pinned.requests[-1].images[: self.images] if self.images else ()
        self._image_tokens = sum(map(part_tokens, images))

    @property
    def tokens(self) -> int:
        """An upper bound on the size of `texts`."""
        wanted = sum(self._active_sizes()) + min(self._past_size(), self._tokens // 2) + self._image_tokens
        return min(wanted, self._tokens)

    def texts(self, overflow: OverflowFile) -> list[LabelledText]:
        """Return the texts, verbatim as far as they fit. The rest goes to the file, with a note."""
        tokens = self._tokens - self._image_tokens
        sizes = self._active_sizes()
        for_past = min(max(tokens - sum(sizes), tokens // 4), self._tokens // 2, self._past_size())
        cap = max(size_cap(sizes, tokens - for_past) - _OVERHEAD, 50)
        notes = [
            (label, overflow.truncate(text, min(cap, self._note_cap))) for label, text in self._status_notes
        ]
        active = [(label, overflow.truncate(text, cap)) for label, text in self._active]
        return self._past_texts(for_past, overflow) + notes + active

    @property
    def _note_cap(self) -> int:
        return max(self._tokens // 4, 150)

    def _active_sizes(self) -> list[int]:
        notes = [min(text_tokens(text), self._note_cap) for _, text in self._status_notes]
        return [size + _OVERHEAD for size in notes + [text_tokens(text) for _, text in self._active]]

    def _past_size(self) -> int:
        return sum(text_tokens(text) + 1 for text in self._past)

    def _past_texts(self, tokens: int, overflow: OverflowFile) -> list[LabelledText]:
        past = self._past
        if self._past_size() > tokens:
            cap = max(size_cap((text_tokens(text) + 1 for text in past), tokens) - 1, tokens // 4, 100)
            past = last_that_fit([overflow.truncate(text, cap) for text in past], tokens)
        if moved := self._past[: len(self._past) - len(past)]:
            place = overflow.add("\n".join(moved))
            note = f"No room for the user's {pluralize(len(moved), 'oldest message')}: {place}"
            past = [harness_block(note), *past]
        return [(REQUESTS_LABEL, "\n".join(past))] if past else []


def _outcome(request: UserRequest) -> str:
    return "finished" if request.ended in ("done", "unverified") else f"earlier, ended as {request.ended}"


def _unseen_reminders(conversation: Conversation, texts: Sequence[str]) -> list[LabelledText]:
    """Return the unpinned reminders among these texts, which the model has not been sent yet."""
    repeated_anyway = {REQUESTS_LABEL, *_HEAD_LABELS, *conversation.pins}
    labels = conversation.labels
    return [(labels[text], text) for text in texts if labels[text] not in repeated_anyway]


def _images_kept(conversation: Conversation, dropped: int, tokens: int) -> int:
    requests = conversation.pinned.requests
    if not requests or requests[-1].ended or not requests[-1].images:
        return 0
    images = requests[-1].images
    if any(images[0] in message.parts for message in conversation.messages()[dropped:]):
        return 0
    return min(len(images), tokens // part_tokens(images[0]))


def _status_notes(pinned: PinnedState) -> list[LabelledText]:
    files = "\n".join(f"{_change_kind(delta)} {printable(delta.path)}" for delta in pinned.files.values())
    notes = [
        ("changed files", "Files changed so far", files),
        ("last check", "The last run of the check", _describe_check(pinned.check) if pinned.check else ""),
        ("to-do list", "Your to-do list", format_checklist(pinned.todos)),
    ]
    return [(label, notes_block(title, text)) for label, title, text in notes if text]


def _change_kind(delta: Delta) -> str:
    if delta.before is None:
        return "added"
    return "deleted" if delta.after is None else "modified"


def _describe_check(run: CheckRun) -> str:
    status = "It timed out." if run.timed_out else f"Exit code {run.exit_code}."
    failed = [test for test in run.tests if test.status == "failed"]
    lines = [f"{status} {len(run.ids('passed'))} passed, {len(failed)} failed." if run.report else status]
    lines += [f"{test.id}: {shorten(test.message, 200)}" for test in failed[:_MAX_FAILURES_LISTED]]
    if not failed and (run.exit_code or not run.report):
        lines.append(excerpt(run.output.strip(), 200))
    return "\n".join(lines)
