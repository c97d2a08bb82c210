"""An option's flag, validation and keyword all follow from its one declaration."""

import re
from pathlib import Path
from typing import Annotated

import pytest

import jumar
from jumar.frontends.flags import parser
from jumar.options.config import SessionConfig
from jumar.options.metadata import POSITIVE, CliFlag, Persisted, option_fields
from jumar.options.public import keyword_errors, keywords_by_flag
from jumar.util.errors import Flag, UsageError


class Extended(SessionConfig, frozen=True, kw_only=True):
    max_edits: Annotated[int | None, Persisted(), POSITIVE, CliFlag("limits", "edits to files", "N")] = None


def test_one_declaration_gives_a_flag_a_bound_and_persistence(monkeypatch):
    monkeypatch.setattr(parser, "SessionConfig", Extended)
    assert parser.parse(["--max-edits", "3"]).max_edits == 3
    assert option_fields(Extended)[-1].persistence
    with pytest.raises(UsageError, match="--max-edits must be a number above 0"):
        Extended(max_edits=0)


def test_near_types_are_accepted(tmp_path):
    jumar.Options(max_tokens=1e6, check_timeout=5, add_dirs=[tmp_path, "a"], plan=None, tools=None)


def test_only_a_marked_flag_becomes_a_keyword():
    with pytest.raises(UsageError) as caught, keyword_errors():
        raise UsageError("black --check failed. Give ", Flag("--check 'CMD'"), " or ", Flag("--trust"), ".")
    assert str(caught.value) == "black --check failed. Give `check` or `trust=True`."


def test_every_flag_that_an_error_names_has_a_keyword():
    source = "".join(path.read_text() for path in Path(jumar.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'\bFlag\(f?"(--[\w-]+)', source)) <= keywords_by_flag().keys()
