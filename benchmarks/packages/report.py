"""The results as Markdown."""

from trials import Result

MIN_TIMED_SECONDS = 5
COLUMNS = (
    *("Package", "Language", "With the fix", "Without", "Check", "From", "Per-test results"),
    *("Full runs", "Partial runs", "Failing", "Message", "Plain run", "`fix` / plain"),
)


def markdown(results: list[Result]) -> str:
    """A table and a summary for each set."""
    lines = []
    for name in dict.fromkeys(result.set for result in results):
        chosen = [result for result in results if result.set == name]
        lines += [f"## {name}", "", _line(COLUMNS), _line(("---",) * len(COLUMNS))]
        lines += [_line(_cells(result)) for result in chosen]
        lines += ["", *_summary(chosen), ""]
    return "\n".join(lines)


def _cells(result: Result) -> tuple[object, ...]:
    fix = result.with_fix
    return (
        f"{result.name} {result.version}",
        result.language,
        fix.verdict or f"exit {fix.exit_code}",
        result.without_fix.verdict or f"exit {result.without_fix.exit_code}",
        f"`{fix.check}`" if fix.check else None,
        fix.check_source,
        f"{fix.tests} ({fix.runner})" if fix.runner else "no",
        fix.full_runs,
        fix.partial_runs,
        fix.failing,
        _message_length(result),
        f"{result.plain_seconds:.1f} s" if result.plain_seconds else None,
        f"{_ratio(result):.2f}" if result.plain_seconds else None,
    )


def _summary(results: list[Result]) -> list[str]:
    # A check that never saw the bug says `verified` before the model has put the line back.
    right = sum(each.with_fix.verdict == "verified" and each.with_fix.edited for each in results)
    wrong = sum(each.without_fix.verdict == "verified" for each in results)
    lines = [
        f"- Verified with the fix: {right} of {len(results)}",
        f"- Verified without it: {wrong} of {len(results)}",
        f"- Per-test results: {sum(bool(each.with_fix.runner) for each in results)} of {len(results)}",
    ]
    lengths = [_message_length(each) for each in results if each.with_fix.failing == 1]
    if lengths:
        lines.append(
            f"- Longest message for one failure: {max(lengths)} characters, in {len(lengths)} packages"
        )
    ratios = [_ratio(each) for each in results if (each.plain_seconds or 0) >= MIN_TIMED_SECONDS]
    if ratios:
        suites = f"{len(ratios)} suites of {MIN_TIMED_SECONDS} s and more"
        lines.append(f"- `fix` over a plain run: {min(ratios):.2f} to {max(ratios):.2f}, in {suites}")
    return lines


def _message_length(result: Result) -> int:
    return max(len(result.with_fix.message), len(result.without_fix.message))


def _ratio(result: Result) -> float:
    return result.fix_seconds / result.plain_seconds


def _line(cells: tuple[object, ...]) -> str:
    texts = ("" if cell is None else " ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(texts)} |"
