"""Writes the messages that tell the model about the check: the failures that it must fix, not the log."""

import re
from collections import Counter
from collections.abc import Sequence

from jumar.core.types.checks import CheckRun, Judgement, TestResult
from jumar.util.large_output import OutputStore
from jumar.util.text import join_truncated, shorten
from jumar.verify.goal import CheckGoal
from jumar.verify.verdict.facts import Facts, describe_unbuilt

MAX_CHARS_FOR_ONE = 2000
MAX_CHARS = 6000
_CHARS_FOR_EACH_MORE = 800
_MAX_LISTED = 10
_MAX_TRACES = 3
_CLOSING = "Fix the root cause. If that cannot be done honestly, use GiveUp."
_ERROR_LINE = re.compile(
    r"(?i)\b(?:error|fail(?:ed|ure|s|ing)?|assert\w*|panic\w*|not ok|exception)\b|[✖✗✕×]"
)
_FILE_HEADING = re.compile(r"\s*\S+\.\w+[:\d]*\s*")  # as linters print above a file's errors
_LINES_AFTER_ERROR = 4
_LAST_LINES = 8


def describe_failures(facts: Facts, judgement: Judgement, outputs: OutputStore) -> str:
    """Return the message that sends the model back to work after a verdict of `failed`."""
    command, run, goal = facts.command, facts.run, facts.goal
    known = [name for name in judgement.still_failing if goal.may_still_fail(name)]
    required = [name for name in judgement.still_failing if not goal.may_still_fail(name)]
    title = "Failing before your changes too:"
    if goal.must_fix and not (goal.targets or judgement.fixed or required):
        required, known = known, []
        title = "Failing before your changes too. Fix as many as you can:"
    groups = [("Not failing before your changes:", list(judgement.newly_failing)), (title, required)]

    head = f"The check `{shorten(command, 200)}` does not pass."
    tail = [_CLOSING]
    if known:
        tail.insert(0, f"Not your job, since they failed before and may stay so: {_names(known)}.")
    if not (judgement.newly_failing or required):
        head += f" {shorten(judgement.reason, 400)}"
        return _with_output(head, run, tail, outputs)
    if facts.unbuilt:
        head += f" {describe_unbuilt(facts.unbuilt)}"
    if run.timed_out:
        head += f" It did not finish in {run.seconds:.0f} s."
    tests = {test.id: test for test in run.tests}
    listed = [(title, [tests[name] for name in names]) for title, names in groups if names]
    failures = [test for _, group in listed for test in group]
    if not any(test.message or test.trace for test in failures):
        return _with_output("\n".join([head, *_failure_lines(listed, 0)]), run, tail, outputs)
    limit = min(MAX_CHARS, MAX_CHARS_FOR_ONE + _CHARS_FOR_EACH_MORE * (len(failures) - 1))
    max_chars = limit - len("\n".join([head, *_failure_lines(listed, 0), *tail]))
    return "\n".join([head, *_failure_lines(listed, max_chars), *tail])


def describe_baseline(command: str, run: CheckRun, goal: CheckGoal) -> str:
    """Return a note on the failures that predate the model's task, and which of them it must fix."""
    failed = run.ids("failed")
    if not failed:
        return f"The check `{shorten(command, 200)}` fails before your changes. It must pass when you finish."
    lines = ["These tests fail before your changes."]
    if required := [name for name in failed if not goal.may_still_fail(name)]:
        lines.append(f"They must pass for the work to be verified: {_names(required, _MAX_LISTED)}.")
    if known := [name for name in failed if goal.may_still_fail(name)]:
        lines.append(f"They may keep failing, unless your task is to fix them: {_names(known, _MAX_LISTED)}.")
    elif not goal.targets:
        lines.append("If one has nothing to do with your task, leave it, and say so in your answer.")
    return "\n".join(lines)


def _names(ids: Sequence[str], limit: int = 3) -> str:
    return join_truncated([shorten(name, 120) for name in ids], limit)


def _failure_lines(groups: Sequence[tuple[str, list[TestResult]]], max_chars: int) -> list[str]:
    """Return a line for each failure. The first few distinct ones share `max_chars` for their details."""
    shown = [test for _, tests in groups for test in tests][:_MAX_LISTED]
    first_with_message: dict[str, str] = {}
    for test in shown:
        first_with_message.setdefault(test.message, test.id)
    detailed = list(first_with_message.values())[:_MAX_TRACES]
    lines = []
    for title, tests in groups:
        lines.append(title)
        for test in tests:
            if test in shown:
                first_line = shorten(test.message.partition("\n")[0], 200)
                lines.append(f"- {shorten(test.id, 200)}: {first_line}".removesuffix(": "))
                if test.id in detailed and (details := _details(test, max_chars // len(detailed) - 1)):
                    lines.append(details)
        if left_out := sum(test not in shown for test in tests):
            lines.append(f"- and {left_out} more")
    return lines


def _details(test: TestResult, max_chars: int) -> str:
    """Return the rest of a failure's message, and its trace, in at most `max_chars` characters."""
    if max_chars < 80:
        return ""
    first_line, _, rest = test.message.partition("\n")
    trace_text = _without_message(test.trace, test.message)
    message = test.message if len(first_line) > 200 else rest
    message = _cut_middle(message, max(max_chars // 2, max_chars - len(trace_text) - 1))
    return "\n".join(filter(None, [message, _cut_middle(trace_text, max_chars - len(message) - 1)]))


def _without_message(trace: str, message: str) -> str:
    """Remove each line of the message from the trace, but only once: a diff may rightly repeat it."""
    message_lines = Counter(line.strip() for line in message.split("\n"))
    kept = []
    for line in trace.split("\n"):
        text = line.strip().removeprefix("E ").strip()
        if message_lines[text]:
            message_lines[text] -= 1
        elif text:
            kept.append(line)
    return "\n".join(kept)


def _cut_middle(text: str, limit: int) -> str:
    """Keep both ends: Python puts the place of an error last, and most other languages put it first."""
    if len(text) <= limit:
        return text
    kept = limit - len("\n…\n")
    head = text[: kept // 3]
    tail = text[len(text) - (kept - kept // 3) :]
    head = head.rpartition("\n")[0] or head
    tail = tail.partition("\n")[2] or tail
    return f"{head}\n…\n{tail}"


def _with_output(head: str, run: CheckRun, tail: list[str], outputs: OutputStore) -> str:
    """Build the message from the check's output, for a failure that no test result explains."""
    output = run.output.strip() or "(none)"
    whole = "\n".join([head, "Its output:", output, *tail])
    if len(whole) <= MAX_CHARS_FOR_ONE:
        return whole
    title = f"From its output{_save(output, outputs)}:"
    max_chars = max(600, MAX_CHARS_FOR_ONE - len("\n".join([head, title, "", *tail])))
    return "\n".join([head, title, _excerpt(output, max_chars), *tail])


def _save(output: str, outputs: OutputStore) -> str:
    path = outputs.new_path("check")
    try:
        path.write_text(output, encoding="utf-8", errors="replace")
    except OSError:
        return ""
    return f", which is saved in {path}"


def _excerpt(output: str, max_chars: int) -> str:
    """Return the lines that mention an error, with a few after each, and then the last lines."""
    lines = [shorten(line, 300) for line in output.split("\n") if line.strip()]
    wanted: set[int] = set()
    body = lines[:-_LAST_LINES]
    for index, line in enumerate(body):
        is_passing_test = line.lstrip().lower().startswith(("ok ", "pass", "✓", "✔"))
        if _ERROR_LINE.search(line) and not is_passing_test:
            is_under_a_file = index > 0 and _FILE_HEADING.fullmatch(body[index - 1])
            first = index - 1 if is_under_a_file else index
            wanted.update(range(first, min(index + _LINES_AFTER_ERROR + 1, len(body))))
    errors = "\n".join(body[index] for index in sorted(wanted))
    end = "\n".join(lines[-_LAST_LINES:])[-max(max_chars // 3, max_chars - len(errors) - 3) :]
    return "\n…\n".join(filter(None, [shorten(errors, max_chars - len(end) - 3), end]))
