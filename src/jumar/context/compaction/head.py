"""What is pinned, as the texts that open a compacted conversation."""

from collections.abc import Sequence

from jumar.context.compaction.cutting import Archive, as_data, excerpt, level
from jumar.context.compaction.transcript import latest
from jumar.core.conversation import REQUESTS, Conversation, from_harness, user_texts
from jumar.core.pinned import Pinned, UserRequest
from jumar.core.protocols.snapshots import Delta
from jumar.core.tokens import part_tokens, text_tokens
from jumar.core.types.checks import CheckRun
from jumar.core.types.todos import as_checklist
from jumar.util.text import pluralize, printable, shorten

Labelled = tuple[str, str]
_HEAD_LABELS = ("compaction", "summary", "digest", "changed files", "last check", "to-do list")
_FAILURES_NAMED = 10
_FRAME = 12  # the tokens around each text


class Head:
    """What must be said again once the first `dropped` messages are gone."""

    def __init__(self, conversation: Conversation, dropped: int, tokens: int) -> None:
        messages, pinned = conversation.messages(), conversation.pinned
        self._tokens = tokens
        still_there = set(user_texts(messages[dropped:]))
        self._past: list[str] = []
        current: list[Labelled] = []
        for asked in pinned.requests:
            for text in (text for text in asked.texts if text.strip() and text not in still_there):
                if asked.ended:
                    self._past.append(f'<user request="{_outcome(asked)}">\n{text}\n</user>')
                else:
                    current.append((REQUESTS, f'<user request="current">\n{text}\n</user>'))
        reminders = [(pin, from_harness(text)) for pin, text in pinned.reminders.items()]
        self._facts = _facts(pinned)
        self._live = [one for one in reminders if one[1] not in still_there] + current
        if dropped >= len(messages):
            self._live += _unseen_reminders(conversation, user_texts(messages[-1:]))
        self.images = _images_kept(conversation, dropped, tokens // 2)
        self._image_tokens = (
            sum(map(part_tokens, pinned.requests[-1].images[: self.images])) if self.images else 0
        )

    @property
    def tokens(self) -> int:
        """The most that `texts` will take."""
        wanted = sum(self._live_sizes()) + min(self._past_size(), self._tokens // 2) + self._image_tokens
        return min(wanted, self._tokens)

    def texts(self, archive: Archive) -> list[Labelled]:
        """Word for word as far as they fit. The rest goes to the archive, and the text says so."""
        tokens = self._tokens - self._image_tokens
        sizes = self._live_sizes()
        for_past = min(max(tokens - sum(sizes), tokens // 4), self._tokens // 2, self._past_size())
        cap = max(level(sizes, tokens - for_past) - _FRAME, 50)
        facts = [(label, archive.cut(text, min(cap, self._fact_cap))) for label, text in self._facts]
        live = [(label, archive.cut(text, cap)) for label, text in self._live]
        return self._past_texts(for_past, archive) + facts + live

    @property
    def _fact_cap(self) -> int:
        return max(self._tokens // 4, 150)

    def _live_sizes(self) -> list[int]:
        facts = [min(text_tokens(text), self._fact_cap) for _, text in self._facts]
        return [size + _FRAME for size in facts + [text_tokens(text) for _, text in self._live]]

    def _past_size(self) -> int:
        return sum(text_tokens(text) + 1 for text in self._past)

    def _past_texts(self, tokens: int, archive: Archive) -> list[Labelled]:
        past = self._past
        if self._past_size() > tokens:
            cap = max(level((text_tokens(text) + 1 for text in past), tokens) - 1, tokens // 4, 100)
            past = latest([archive.cut(text, cap) for text in past], tokens)
        if moved := self._past[: len(self._past) - len(past)]:
            place = archive.add("\n".join(moved))
            past = [
                from_harness(f"No room for the user's {pluralize(len(moved), 'oldest message')}: {place}"),
                *past,
            ]
        return [(REQUESTS, "\n".join(past))] if past else []


def _outcome(asked: UserRequest) -> str:
    return "finished" if asked.ended in ("done", "unverified") else f"earlier, ended as {asked.ended}"


def _unseen_reminders(conversation: Conversation, texts: Sequence[str]) -> list[Labelled]:
    pinned = {REQUESTS, *_HEAD_LABELS, *conversation.pins}
    return [(label, text) for text in texts if (label := conversation.labels[text]) not in pinned]


def _images_kept(conversation: Conversation, dropped: int, tokens: int) -> int:
    requests = conversation.pinned.requests
    if not requests or requests[-1].ended or not (images := requests[-1].images):
        return 0
    if any(images[0] in message.parts for message in conversation.messages()[dropped:]):
        return 0
    return min(len(images), tokens // part_tokens(images[0]))


def _facts(pinned: Pinned) -> list[Labelled]:
    files = "\n".join(f"{_change(delta)} {printable(delta.path)}" for delta in pinned.files.values())
    facts = [
        ("changed files", "Files changed so far", files),
        ("last check", "The last run of the check", _check(pinned.check) if pinned.check else ""),
        ("to-do list", "Your to-do list", as_checklist(pinned.todos)),
    ]
    return [(label, f"<notes>\n{title}:\n{as_data(text)}\n</notes>") for label, title, text in facts if text]


def _change(delta: Delta) -> str:
    return "added" if delta.before is None else "deleted" if delta.after is None else "modified"


def _check(run: CheckRun) -> str:
    ending = "It timed out." if run.timed_out else f"Exit code {run.exit_code}."
    failed = [test for test in run.tests if test.status == "failed"]
    lines = [f"{ending} {len(run.ids('passed'))} passed, {len(failed)} failed." if run.report else ending]
    lines += [f"{test.id}: {shorten(test.message, 200)}" for test in failed[:_FAILURES_NAMED]]
    if not failed and (run.exit_code or not run.report):
        lines.append(excerpt(run.output.strip(), 200))
    return "\n".join(lines)
