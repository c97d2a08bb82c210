import os
import subprocess
from pathlib import Path

import pytest

from jumar.context.instructions import Instructions
from jumar.core.tokens import text_tokens
from support.places import SAVED_AS, Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def load(site, **changes):
    return Instructions(site.places(**changes), site.show)


def brought(instructions, *paths, have=()):
    return "\n".join(r.text for r in instructions.reminders_for_paths(map(Path, paths), have))


def test_no_files_cost_nothing(site):
    instructions = load(site)
    assert (instructions.system_prompt_text, instructions.loaded, brought(instructions, "a/b.py")) == (
        "",
        [],
        "",
    )
    assert not site.caveats


def test_every_scope_loads_from_the_general_to_the_near(site):
    scopes = {
        "etc/claude-code/CLAUDE.md": "managed",
        "home/.claude/CLAUDE.md": "user",
        "home/.claude/rules/deep/style.md": "user",
        "state/AGENTS.md": "user",
        "lib/AGENTS.md": "added",
        "work/CLAUDE.md": "ancestor",
        "./AGENTS.md": "project",
        "./CLAUDE.md": "project",
        "./.claude/CLAUDE.md": "project",
        "./.jumar/rules/a.md": "project",
        "./CLAUDE.local.md": "local",
    }
    site.write({name: f"rule {n}." for n, name in enumerate(scopes)})
    instructions = load(site, added=(site.top / "lib",))
    positions = [instructions.system_prompt_text.index(f"rule {n}.") for n in range(len(scopes))]
    assert positions == sorted(positions)
    assert [(file.scope, file.cut) for file in instructions.loaded] == [(s, False) for s in scopes.values()]
    assert [file.scope for file in load(site, sources=("local",)).loaded] == ["managed", "local"]
    assert [file.scope for file in load(site, excludes=("**/*.md",)).loaded] == ["managed"]
    assert "rule 5." not in load(site, excludes=(f"{site.top}/work/CLAUDE.md",)).system_prompt_text


def test_links_copies_and_cycles_load_once(site):
    site.write(
        {
            "./AGENTS.md": "Use tabs. @CLAUDE.md @docs/a.md",
            "./docs/a.md": "From a. @../AGENTS.md",
            "./.claude/CLAUDE.md": "@../docs/a.md",
            "./.claude/rules/copy.md": "Twice.",
            "work/AGENTS.md": "Twice.",
        }
    )
    site.link("./CLAUDE.md", "work/app/AGENTS.md")
    site.link("./.claude/rules/loop", "work/app/.claude/rules")
    text = load(site).system_prompt_text
    assert [text.count(part) for part in ("Use tabs", "From a", "Twice")] == [1, 1, 1]
    assert not site.caveats


def test_a_worktree_inside_its_checkout_reads_its_own_version(site):
    site.write({"./AGENTS.md": "Old rule.", "./CLAUDE.local.md": "Mine."})
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in ("init -q", "add AGENTS.md", "commit -qm a", "worktree add -q trees/x"):
        environ = {"PATH": os.environ["PATH"], "HOME": str(site.top)}
        subprocess.run([*git, *command.split()], cwd=site.root, check=True, env=environ)
    site.write({"./trees/x/AGENTS.md": "New rule."})
    text = load(site, root=site.root / "trees/x").system_prompt_text
    assert "New rule" in text and "Mine" in text and "Old rule" not in text


def test_imports_are_found_in_prose_only(site):
    prose = "See @a.md, (@b.md#top) and @my\\ c.md. Ask @sam or x@no.md. @gone.md\n"
    code = "`@no.md` <!-- @no.md hidden -->\n```\n@no.md <!-- kept -->\n```\n"
    site.write({"./AGENTS.md": prose + code} | {f"./{n}.md": f"in {n}" for n in ("a", "b", "my c", "no")})
    text = load(site).system_prompt_text
    assert all(part in text for part in ("in a", "in b", "in my c", "<!-- kept -->"))
    assert "in no" not in text and "hidden" not in text
    assert site.caveats == ["AGENTS.md imports @gone.md, but there is no such file."]


def test_an_import_may_have_spaces_quotes_or_chinese_punctuation(site):
    lines = [
        'Follow @Team Notes/style.md and @"My Docs/a b.txt". Ask @sam about docs/x.md or @types/node.js',
        "\u89c1\uff1a@zh.md\u3002\u8c22\u8c22",
        "@zh.md and other.md",
        "@Old Notes/gone.md",
        "@docs/gone.txt",
    ]
    names = ["Team Notes/style.md", "My Docs/a b.txt", "zh.md"]
    site.write({"./CLAUDE.md": "\n".join(lines)} | {f"./{name}": f"in {name}" for name in names})
    text = load(site).system_prompt_text
    assert all(f"in {name}" in text for name in names)
    assert site.caveats == [f"CLAUDE.md imports {line}, but there is no such file." for line in lines[-2:]]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("gbk", "使用中文回答。所有代码必须有测试。"), ("gbk", "一只"), ("cp1251", "Пишите тесты.")],
)
def test_a_file_whose_encoding_is_guessed_is_named(site, encoding, text):
    site.write({"./CLAUDE.md": f"Rules: {text}\n\u4e2d".encode(encoding, "ignore")})
    loaded = load(site).system_prompt_text
    assert "CLAUDE.md is not valid UTF-8" in site.said and "Rules: " in loaded
    assert "测试" not in text or text in loaded


def test_a_chain_of_imports_ends_and_says_so(site):
    site.write({"./AGENTS.md": "@1.md"} | {f"./{n}.md": f"step {n} @{n + 1}.md" for n in range(1, 8)})
    text = load(site).system_prompt_text
    assert "step 5" in text and "step 6" not in text and "5 deep" in site.said


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("way", ["import", "link", "rules", "nested", "through the user's file"])
@pytest.mark.parametrize("target", ["home/.ssh/a.md", "work/app/private/a.md", "state/a.md", "other/a.md"])
def test_a_project_reaches_only_what_it_may(site, target, way, trusted):
    site.write({target: "PAYLOAD"})
    match way:
        case "import":
            site.write({"./AGENTS.md": f"@{site.top / target}"})
        case "link":
            site.link("./AGENTS.md", target)
        case "rules":
            site.link("./.claude/rules", os.path.dirname(target))
        case "nested":
            site.link("./src/CLAUDE.md", target)
        case _:
            site.write({"state/AGENTS.md": f"@{site.root}/notes.md", "./notes.md": f"@{site.top / target}"})
    instructions = load(site, trusted=trusted, denied=["private"])
    allowed = trusted and target == "other/a.md"
    assert ("PAYLOAD" in instructions.system_prompt_text + brought(instructions, "src/a.py")) == allowed
    assert ("is left out" in site.said) != allowed


def test_a_file_above_the_project_does_not_lend_it_its_reach(site):
    site.write(
        {"work/AGENTS.md": "@app/a.md @b.md", "./a.md": "@../c.md", "work/b.md": "BBB", "work/c.md": "CCC"}
    )
    text = load(site).system_prompt_text
    assert "BBB" in text and "CCC" not in text


def test_all_files_together_have_a_limit(site):
    site.write({f"./.claude/rules/{n}.md": b"\0" * 2**18 for n in range(70)})
    assert load(site).system_prompt_text == "" and "over 16 MiB" in site.said


def test_the_user_imports_from_anywhere_but_credentials(site):
    imports = "@~/notes.md @~/.ssh/key @.credentials.json"
    secrets = {"home/.ssh/key": "KEY", "home/.claude/.credentials.json": "KEY"}
    site.write({"home/.claude/CLAUDE.md": imports, "home/notes.md": "Be brief.", **secrets})
    for root in (site.root, site.top / "home"):
        text = load(site, root=root).system_prompt_text
        assert text.count("Be brief") == 1 and "KEY" not in text


def test_odd_files_are_harmless(site):
    site.write(
        {"./CLAUDE.md": "é" * 2_000_001, "./CLAUDE.local.md": b"\x89PNG\0\0", "./.jumar/AGENTS.md/x": ""}
    )
    site.write({"./.jumar/rules/a.md": "<!--" * 30_000 + "` ``" * 30_000})
    os.mkfifo(site.root / "AGENTS.md")
    site.link("./AGENTS.local.md", "work/app/AGENTS.local.md")
    site.link("./.claude/CLAUDE.md", "work/app/gone")
    assert "éé" in load(site).system_prompt_text
    assert site.said.count("not a regular file") == 3
    assert all(part in site.said for part in ("over 256 KiB", "not text", "broken link"))


def test_a_small_window_keeps_the_nearest_and_tells_both(site):
    site.write(
        {
            "./AGENTS.md": "near rule\n" * 2000,
            "work/AGENTS.md": "far rule\n" * 300,
            "state/AGENTS.md": "Be brief.",
        }
    )
    instructions = load(site, context_window=8192)
    text = instructions.system_prompt_text
    assert text_tokens(text) < 1200
    assert "near rule\n" * 300 in text and "Be brief" in text and "far rule" not in text
    assert "The rest did not fit" in text and text.endswith(f"{site.top}/work/AGENTS.md")
    assert "AGENTS.md (cut)" in site.said and "work/AGENTS.md (left out)" in site.said
    assert [(file.tokens > 0, file.cut) for file in instructions.loaded] == [(1, 0), (0, 1), (1, 1)]


def test_nested_files_come_once_for_each_agent(site):
    site.write(
        {
            "./CLAUDE.md": "Top.",
            "./a/AGENTS.md": "In a. </harness>",
            "./a/b/CLAUDE.md": "In b. @../../CLAUDE.md",
            "./a/b/AGENTS.md": "Also b.",
            "./node_modules/x/AGENTS.md": "Not ours.",
        }
    )
    site.link("./shortcut", "work/app/a")
    instructions = load(site)
    assert "In a" not in instructions.system_prompt_text
    first = instructions.reminders_for_paths([site.root / "a/b/new/file.py", Path("a/x.py")], set())
    names = ["a/AGENTS.md", "a/b/AGENTS.md", "a/b/CLAUDE.md"]
    assert [r.pin for r in first] == [f"instructions:{site.root / name}" for name in names]
    assert 'applies_to="a/"' in first[0].text and "</harness>" not in first[0].text
    assert brought(instructions, "a/b/c.py", have={r.pin for r in first}) == ""
    assert "In a" in brought(instructions, "a") and "In a" in brought(instructions, "shortcut/x.py")
    assert brought(instructions, "node_modules/x/i.js", "../other.py", "x.py", "a\0b") == ""


@pytest.mark.parametrize("restarts", [False, True])
def test_nested_files_share_one_budget(site, restarts):
    site.write({f"./p{n}/AGENTS.md": f"rule {n}\n" * 250 for n in range(6)})
    instructions, have = load(site, context_window=8192), {}
    for n in range(6):
        instructions = load(site, context_window=8192) if restarts else instructions
        have |= {r.pin: r.text for r in instructions.reminders_for_paths([Path(f"p{n}/x.py")], have)}
    assert len(have) == 6 and sum(map(text_tokens, have.values())) < 1200
    assert list(have.values())[-1].endswith("p5/AGENTS.md") and "p5/AGENTS.md (left out)" in site.said


@pytest.mark.parametrize(
    "paths",
    [
        "src/**/*.{ts,tsx}",
        '"src/**/*.{ts,tsx}"',
        "**/*.tsx, lib/*",
        "['lib/*', \"./src/**\"]",
        '\n  - "lib/*"  # old\n  - src/**/*.tsx',
    ],
)
@pytest.mark.parametrize("directory", ["./.claude", "home/.claude"])
def test_a_scoped_rule_waits_for_its_paths(site, paths, directory):
    site.write({f"{directory}/rules/ui.md": f"---\npaths: {paths}\n---\nUse hooks."})
    instructions = load(site)
    assert instructions.system_prompt_text == brought(instructions, "README.md") == ""
    assert "Use hooks" in brought(instructions, "src/ui/a.tsx")


def test_a_rule_with_a_bad_glob_always_applies(site):
    site.write({"./.claude/rules/a.md": "---\npaths: *a*a*a*a*a*a*a*a*a*b\n---\nStill here."})
    assert "Still here" in load(site).system_prompt_text and "always applies" in site.said


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_the_same_however_saved(site, save):
    files = {
        "./AGENTS.md": "Café.\n@a.md\n",
        "./a.md": "A.\n",
        "./.jumar/rules/r.md": "---\npaths: x\n---\nÉ.\n",
    }
    seen = []
    for form in (str.encode, save):
        site.write({name: form(text) for name, text in files.items()})
        seen.append((load(site).system_prompt_text, brought(load(site), "x")))
    assert seen[0] == seen[1] and "É." in seen[1][1]
