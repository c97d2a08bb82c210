"""Front matter, imports, skill arguments and memory files, made of the pieces that their parsers look for."""

import contextlib
import itertools
import json
import shlex
from pathlib import Path

import yaml
from hypothesis import given
from hypothesis import strategies as st

from jumar.context.agent_definitions import load_agents
from jumar.context.compaction.truncation import escape_tags
from jumar.context.front_matter import FrontMatter
from jumar.context.instructions import Instructions
from jumar.context.markdown import find_references
from jumar.context.memory.store import make_fact, parse_entries, render_entries
from jumar.context.skills import Skills
from jumar.context.skills.arguments import ArgumentSubstituter
from jumar.core.types.memory import Fact
from jumar.util.errors import UsageError
from support.places import Site


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=30).map("".join)


FIELDS = ("name", "description", "tools", "paths", "maxTurns", "model", "arguments", "user-invocable")
SOUP = made_of(
    *(f"\n{field}: " for field in FIELDS),
    *("\n---\n", "\n", "\n  ", "\n- ", " ", ", ", "\t", "\r", "\ufeff"),
    *("\\", "\\ud800", "\\0", "&a ", "*a", "!!"),
    *"\"'|>#[]{}()*!`@$/~.:",
    *("```", "<!--", "-->", "**/", "../", "@a.md", "@sub/", "$0", "$ARGUMENTS", "x" * 300),
)
WORDS = st.text("abcé 日𐀀:,'\"#[]-\\", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)
_numbers = itertools.count()


@given(SOUP)
def test_any_file_loads_or_is_named_in_a_warning(tmp_path, text):
    site = Site(tmp_path / str(next(_numbers)))
    names = ("./AGENTS.md", "./.claude/rules/r.md", "./.claude/agents/a.md", "./.claude/skills/s/SKILL.md")
    site.write(dict.fromkeys(names, f"---{text}") | {"./a.md": text, "./sub/CLAUDE.md": text})
    places = site.places(trusted=True)
    instructions, skills = Instructions(places, site.show), Skills(places, site.show)
    brought = instructions.reminders_for_paths([site.root / "sub/x.py"], ())
    assert load_agents(places, site.show) or "agents/a.md" in site.said
    assert skills.find("s") or "SKILL.md" in site.said
    for told in (
        instructions.system_prompt_text,
        skills.listing(),
        *(reminder.text for reminder in brought),
    ):
        assert b"\0" not in told.encode()


@given(WORDS, st.sampled_from([None, '"', "'", "|", ">"]), st.sampled_from([20, 80]), st.booleans())
def test_a_field_reads_as_yaml_wrote_it(value, style, width, unicode):
    written = yaml.dump(
        {"description": value, "model": "m"}, default_style=style, width=width, allow_unicode=unicode
    )
    fields = FrontMatter(f"---\n{written}---\nBody")
    assert (fields.text("description"), fields.text("model"), fields.body) == (value, "m", "Body")


RULE = st.builds("{}{}".format, st.sampled_from(["Read", "Bash"]), st.just("") | WORDS.map("({})".format))


@given(st.lists(RULE.filter(lambda rule: not {*"[]#"} & {*rule}), min_size=1, max_size=4))
def test_a_list_reads_the_same_in_each_spelling(rules):
    spellings = [yaml.dump(rules, default_flow_style=flow, width=30) for flow in (True, False)]
    for written in (*spellings, json.dumps(rules), ", ".join(rules), " ".join(rules)):
        indented = written.strip().replace("\n", "\n  ")
        assert FrontMatter(f"---\ntools:\n  {indented}\n---\n").items("tools") == tuple(rules), written


@given(
    st.lists(st.sampled_from(["{}", "`{}`", "``a`{}``", "```\n{}\n```", "~~~\n```\n{}\n~~~", "<!-- {} -->"]))
)
def test_only_prose_imports(frames):
    text = "\n\n".join(frame.format(f" @{n}.md ") for n, frame in enumerate(frames))
    assert find_references(text) == [f"{n}.md" for n, frame in enumerate(frames) if frame == "{}"]


@given(st.lists(SOUP.filter(lambda word: "\0" not in word), min_size=1, max_size=3), SOUP)
def test_an_argument_stays_one_word_wherever_it_is_put(words, template):
    arguments = ArgumentSubstituter(shlex.join(words), ["first"], {})
    assert arguments.substitute_in_text("<$0|$first>") == f"<{words[0]}|{words[0]}>"
    assert shlex.split(arguments.substitute_in_command("echo a$0 '$first' $ARGUMENTS")) == [
        *("echo", f"a{words[0]}", words[0], *words)
    ]
    arguments.substitute_in_text(template)
    with contextlib.suppress(UsageError):
        arguments.substitute_in_command(template)


def facts_in(data):
    lines = parse_entries(data, "project", Path("project.md"), "2026-01-02", lambda _: None)
    return lines, [line for line in lines if isinstance(line, Fact)]


@given(
    made_of("\n- ", "\n* ", "\n  ", "\n# ", "\n<!--", "-->", "2026-01-02 ", "fact", "(session a)", ": ", "\r")
)
def test_saving_a_memory_file_keeps_its_entries(text):
    lines, facts = facts_in(text.encode())
    assert facts_in(render_entries(lines))[1] == facts


@given(st.text("013./-", min_size=1, max_size=11).map("1{} is ours".format))
def test_a_number_that_opens_an_entry_is_no_date(text):
    assert facts_in(f"- {text}".encode())[1] == [make_fact(text, "project", "preference", "2026-01-02")]


@given(made_of("fact: ", "- ", "\n", "<!--", "-->", "(session x)", "2026-01-02 "))
def test_any_text_comes_back_as_the_one_entry_that_it_was(text):
    fact = make_fact(text + "x", "project", "fact", "2026-01-02")
    assert facts_in(render_entries([fact]))[1] == [fact]


def test_long_runs_of_one_piece_are_read_in_one_pass():
    """Each would take many minutes if every piece meant a look at all the others."""
    command = ArgumentSubstituter("'a b'", [], {}).substitute_in_command("echo " + "$0 " * 20_000)
    assert command.count("'a b'") == 20_000
    (fact,) = facts_in(b"\n" * 100_000 + b"- a" + b"\n  a" * 50_000)[1]
    assert len(fact.text) == 100_001
    assert escape_tags(spaced := "<" + " " * 300_000) == spaced
