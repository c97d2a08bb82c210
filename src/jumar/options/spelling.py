"""Deprecated: use `jumar.options.public.keyword_errors`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from jumar.options.public import keywords_by_flag
from jumar.util.errors import JumarError

OPTIONS = keywords_by_flag()
_FLAG = r"(?<![\w`-])(--[a-zA-Z][a-zA-Z-]*)(?: ID\b| '?CMD\b'?)?"


@contextmanager
def in_library_words(*typed: object, names: Mapping[str, str] = OPTIONS) -> Iterator[None]:
    try:
        yield
    except JumarError as error:
        own = re.findall(_FLAG, repr(typed))
        ours = {flag: name for flag, name in names.items() if flag not in own}
        error.args = (re.sub(_FLAG, lambda flag: ours.get(flag[1], flag[0]), str(error)),)
        raise
