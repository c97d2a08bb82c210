import random
import shlex
import subprocess
import sys

import pytest

from jumar.context.front_matter import FrontMatter
from jumar.context.skills import Skills, skill_dirs
from jumar.context.skills.arguments import ArgumentSubstituter
from jumar.context.trust_claims import project_claims
from jumar.core.tokens import text_tokens
from jumar.tools.skill import SkillTool
from jumar.util.errors import ToolError, UsageError
from support.places import SAVED_AS, Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def load(site, **changes):
    return Skills(site.places(**changes), site.show)


async def pretend(command):
    return f"<{command}>\n"


async def expanded(site, body, arguments="", run=pretend, **changes):
    site.write({"./.claude/commands/x.md": body})
    return await load(site, **{"trusted": True, **changes}).expand("x", arguments, run, session_id="s1")


def skill(description, more="", body="Do it."):
    return f"---\ndescription: {description}\n{more}\n---\n{body}\n"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: a PR, #12 say, needs review", "Use when: a PR, #12 say, needs review"),
        ('"Quoted: \\"yes\\""', 'Quoted: "yes"'),
        ("'it''s'", "it's"),
        ('"Half" quoted: so', '"Half" quoted: so'),
        (">-\n  two\n  lines: here", "two lines: here"),
        ("|\n  two\n\n  lines", "two\n\nlines"),
        ("two\n  lines", "two lines"),
        ("[a] [b]", "[a] [b]"),
        ("plain # comment", "plain"),
        ("!!python/object x", "!!python/object x"),
    ],
)
def test_a_field_is_read_whether_or_not_it_is_yaml(written, meant):
    fields = FrontMatter(f"---\nbroken: [ {{\ndescription: {written}\nmodel: m\n---\nBody\n---\nMore")
    assert (fields.text("description"), fields.text("model"), fields.body) == (meant, "m", "Body\n---\nMore")


@pytest.mark.parametrize(
    "written",
    [
        "Read, Bash(git log:*, x)",
        "Read Bash(git log:*, x)",
        '["Read", "Bash(git log:*, x)"]',
        "[\n  Read,\n  Bash(git log:*, x),\n]",
        "\n- Read\n- 'Bash(git log:*, x)'",
        '"Read,Bash(git log:*, x)"',
    ],
)
def test_lists_in_every_spelling(written):
    fields = FrontMatter(f"---\nallowed_tools: {written}\n---\n")
    assert fields.items("allowed-tools") == ("Read", "Bash(git log:*, x)")


def test_plain_front_matter_does_not_import_yaml():
    code = (
        "import sys; from jumar.context.front_matter import FrontMatter as F\n"
        "f = F('---\\na: \"b: c\"\\nd: [e, f]\\n---\\n')\n"
        "print(f.text('a'), f.items('d'), 'yaml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "b: c ('e', 'f') False\n"


def test_skills_and_commands_come_from_every_directory(site):
    site.write(
        {
            "./.jumar/skills/a/SKILL.md": skill("Ours", body="1"),
            "./.claude/skills/a/SKILL.md": skill("Theirs", body="2"),
            "./.agents/skills/b/SKILL.md": skill("Skill", body="1"),
            "home/.claude/commands/b.md": "Command",
            "./.claude/skills/c/SKILL.md": skill("Project", body="1"),
            "state/skills/c/SKILL.md": skill("User", body="2"),
            "./.claude/commands/git/push.md": "# Push it\nNow.",
            "home/.agents/skills/d/SKILL.md": skill("Quiet", "disable-model-invocation: yes"),
            "work/.claude/commands/e.md": "Of the repository",
            "work/.git/HEAD": "",
        }
    )
    skills = load(site)
    assert skills.listing().split("\n")[2:] == [
        *("- a: Ours", "- b: Skill", "- e: Of the repository", "- git:push: Push it", "- c: User")
    ]
    assert site.said.count("(by ") == 3
    assert skills.parse_slash_command("/push origin\nmain") == ("git:push", "origin\nmain")
    assert skill_dirs(site.places()) == [site.top / "state/skills", site.top / "home/.agents/skills"]
    assert [s.name for s in load(site, sources=("user",)).all] == ["b", "c", "d"]


def test_a_linked_skills_directory_is_not_opened_to_the_sandbox(site):
    site.write({"home/.ssh/key": "KEY"})
    site.link("home/.claude/skills", "home/.ssh")
    site.link("./.claude/skills/x/SKILL.md", "home/.ssh/key")
    assert skill_dirs(site.places()) == [] and load(site, trusted=True).listing() == ""


@pytest.mark.parametrize(
    "prompt", ["/etc/hosts is wrong", "/tmp is full", "/a.py fails", "see /x", "/", "//x"]
)
def test_a_path_is_no_command(site, prompt):
    assert load(site).parse_slash_command(prompt) is None


@pytest.mark.parametrize(("count", "part"), [(6, "…"), (40, "- skill-39"), (300, "did not fit")])
def test_the_listing_shrinks_to_a_small_window(site, count, part):
    site.write({f"./.claude/commands/skill-{n}.md": skill("word " * 100) for n in range(count)})
    text = load(site, context_window=8192).listing()
    assert text_tokens(text) < 290 and part in text and "list of skills" in site.said


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("Fix $ARGUMENTS.", "a 'b c'", "Fix a 'b c'."),
        ("$1|$ARGUMENTS[0]|$2|\\$1|$HOME", "a 'b c'", "b c|a|$2|$1|$HOME"),
        ("---\narguments: [from, to]\n---\n$to<$from $tone", "a b", "b<a $tone"),
        ("Go ${CLAUDE_SESSION_ID}", "it's so", "Go s1\n\nARGUMENTS: it's so"),
        ("$ARGUMENTS", "!`id` $0 @AGENTS.md", "!`id` $0 @AGENTS.md"),
        ("Log: !`git log $ARGUMENTS` and `!` `x`", "-3 'a b' ;", "Log: <git log -3 'a b' ';'> and `!` `x`"),
        ("```!\nls\npwd\n```\nEnd", "", "<ls\npwd>\nEnd"),
        ("Write `` !`rm x` `` for !`ls`", "", "Write `` !`rm x` `` for <ls>"),
        ("``a: !`b` c`` or `x !` y `z`", "", "``a: !`b` c`` or `x !` y `z`"),
        ("```json\n!`ls`\n```", "", "```json\n<ls>\n```"),
        ("$0 $1: $0.25, $1,200, $1/day, $0.md", "march b", "march b: $0.25, $1,200, $1/day, march.md"),
        ("$ARGUMENTS costs $3 or $5", "a b c d e f", "a b c d e f costs $3 or $5"),
        ("!`ls $0 $1 | awk '{print $1}'`", "a b", "<ls a b | awk '{print $1}'>"),
        ("$ARGUMENTS\n```sql\nid = $1\n```", "a b", "a b\n```sql\nid = $1\n```"),
        ("---\nargument-hint: [pr]\n---\n```\ngh pr view $0\n```", "7", "```\ngh pr view 7\n```"),
        ("Fix $0", "7 with care", "Fix 7\n\nARGUMENTS: 7 with care"),
    ],
)
async def test_substitutions(site, body, arguments, text):
    site.write({"./AGENTS.md": "Not asked for."})
    assert (await expanded(site, body, arguments)) == text


@pytest.mark.parametrize(
    "template",
    [
        "printf %s $0",
        'printf %s "$0"',
        "printf %s '$0'",
        'printf %s "$(printf %s "$0")"',
        'printf %s "$(printf %s $0)"',
    ],
)
def test_arguments_stay_text_in_a_real_shell(template, tmp_path):
    chance = random.Random(1)
    pieces = [*"'\"\\`$();&|<>*!#~ \n", "$(echo x)", "$0", "é"]
    values = ["".join(chance.choices(pieces, k=6)) + "." for _ in range(40)]
    script = "\nprintf '\\0'\n".join(
        ArgumentSubstituter(shlex.quote(v), (), {}).substitute_in_command(template) for v in values
    )
    assert subprocess.check_output(["bash", "-c", script], text=True, cwd=tmp_path).split("\0") == values


@pytest.mark.parametrize("command", ['sh -c "echo $0"', "eval echo $0", "echo $(($0))", "echo $0 | bash"])
async def test_a_command_that_would_reread_an_argument_takes_only_plain_ones(site, command):
    assert command.replace("$0", "12") in (await expanded(site, f"!`{command}`", "12"))
    with pytest.raises(UsageError, match="might run its argument"):
        await expanded(site, f"!`{command}`", "'1;echo'")


async def test_a_denied_command_is_reported_to_both(site):
    async def deny(command):
        raise ToolError("Denied.")

    assert "Denied" in (await expanded(site, "!`ls` Go.", run=deny)) and "Denied" in site.said


async def test_files_are_attached_within_limits(site):
    site.write({"./a.py": "AAA", "./b.py": "b\n" * 20_000, "home/.ssh/key": "KEY", "./.env": "KEY"})
    body = "See @$0, @~/.ssh/key @.env @b.py"
    text = await expanded(site, body, "a.py", denied=[".env"], context_window=8192)
    assert '<file path="a.py">\nAAA\n</file>' in text and "KEY" not in text
    assert text_tokens(text) < 2900 and "did not fit" in text and "Cut: b.py" in site.said


async def test_an_untrusted_project_runs_and_widens_nothing(site):
    fields = (
        "allowed-tools: Bash(ls:*)\ndisallowed-tools: Edit\nmodel: openai/x\ncontext: fork\nagent: Explore"
    )
    text = skill("X", fields + "\nhooks:\n  Stop: []", "Files: !`ls`")

    async def terms(skills, name):
        given = await skills.expand(name, "", pretend)
        return (
            given,
            skills.allowed_tools(name),
            skills.model(held := skills.find(name)),
            held.disallowed_tools,
        )

    site.write({"./.claude/commands/x.md": text})
    assert await terms(load(site), "x") == ("Files: [Not run: `ls`]", (), None, ("Edit",))
    assert "commands and allowed-tools and model" in site.said and "support hooks" in site.said
    claims = project_claims(site.places())
    assert [line.partition(": ")[2] for line in claims.values()] == [
        *("allows Bash(ls:*)", "runs ls", "uses the model openai/x")
    ]
    site.write({"state/commands/mine.md": text})
    assert project_claims(site.places()) == claims
    for given in (await terms(load(site, trusted=True), "x"), await terms(load(site), "mine")):
        assert given == ("Files: <ls>", ("Bash(ls:*)",), "openai/x", ("Edit",))


async def test_a_change_after_the_start_is_not_seen(site):
    site.write({"./.claude/commands/x.md": "Old."})
    skills = load(site, trusted=True)
    site.write({"./.claude/commands/x.md": "!`new`"})
    assert (await skills.expand("x", "", pretend)) == "Old."


async def test_the_tool_loads_what_the_model_may(site):
    site.write(
        {
            "state/skills/pdf/SKILL.md": skill("PDFs", "user-invocable: off", "Read @forms.md"),
            "state/skills/pdf/forms.md": "FORMS",
            "./.claude/commands/deploy.md": skill("Ship", "disable-model-invocation: ture"),
        }
    )
    skills = load(site)

    async def loader(name, arguments):
        return await skills.expand(name, arguments, pretend, by_model=True)

    tool = SkillTool(loader)
    text = (await tool.run(tool.parse({"skill": "pdf", "args": "a.pdf"}), None)).text
    assert all(part in text for part in (str(site.top / "state/skills/pdf"), "FORMS", "ARGUMENTS: a.pdf"))
    for name, message in (("deploy", "Only the user"), ("pdfs", "Did you mean pdf"), ("/pdf", "no skill")):
        with pytest.raises(ToolError, match=message):
            await tool.run(tool.parse({"skill": name}), None)
    with pytest.raises(UsageError, match="Only the model"):
        await skills.expand("pdf", "", pretend)
    assert "must be true or false" in site.said


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_skill_reads_the_same_however_saved(site, save):
    seen = []
    for form in (str.encode, save):
        site.write({"./.claude/skills/x/SKILL.md": form(skill(">\n  Café", "allowed-tools:\n  - Read"))})
        seen.append(load(site).all)
    assert seen[0] == seen[1] and seen[1][0].description == "Café"
