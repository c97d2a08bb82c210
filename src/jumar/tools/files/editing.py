"""What an Edit call makes of a file, and how that is told."""

from jumar.tools.edit import EditArguments
from jumar.tools.files.change import FileEdit
from jumar.tools.files.document import normalised
from jumar.tools.files.matching import find_replacements, line_at
from jumar.tools.files.page import numbered
from jumar.tools.files.stubs import refuse_stubs
from jumar.util.errors import ToolError
from jumar.util.text import pluralize, shorten

_MAX_ECHOED_LINES = 20


def edited(change: FileEdit, arguments: EditArguments) -> tuple[bytes, str]:
    document = change.document
    old, new = normalised(arguments.old_string), normalised(arguments.new_string)
    if not old:
        if document.text:
            raise ToolError(f"old_string is empty, but {change.name} is not. Quote the text to replace.")
        return document.rewritten(arguments.new_string), f"Wrote {change.name}."
    if old == new:
        raise ToolError("old_string and new_string are the same, line endings aside. Nothing was changed.")
    if new.count("\n") < old.count("\n"):
        refuse_stubs(new, document.text)
    replacements, exact = find_replacements(document.text, old, new, every=arguments.replace_all)
    data = document.replaced(replacements)
    line = line_at(document.text, replacements[0].start)
    if data == document.data:
        raise ToolError(
            f"Line {line} matches old_string but for whitespace, and in the file's indentation new_string "
            "changes nothing. To change whitespace, copy old_string exactly."
        )
    if len(replacements) > 1:
        return data, f"Edited {change.name}: {pluralize(len(replacements), 'occurrence')}, from line {line}."
    summary = f"Edited {change.name} at line {line}."
    if not exact:
        summary += " The match was inexact: old_string differed in whitespace."
        if written := replacements[0].text.removesuffix("\n"):
            lines = [shorten(text, 200) for text in written.split("\n")[:_MAX_ECHOED_LINES]]
            summary += f" In the file's indentation, the new text begins:\n{numbered(lines, line)}"
    return data, summary
