"""The shell analysis beside bash itself, which runs each script in the sandbox with a harmless marker."""

import asyncio
import os
import random
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jumar.workspace.backend_selection import open_workspace
from jumar.workspace.policy import SandboxPolicy
from support.permission_gate import GateHarness
from support.runs import needs_bubblewrap

pytestmark = needs_bubblewrap

PROGRAMS = ["marker", "./marker", "\\marker", "ma'rk'er", '"marker"', "$'\\x6darker'", "$(which marker)"]
ARGUMENTS = ["act", "'act'", "a\\ct", "$'\\x61ct'", "\\\n act", "2>&1 act", "act == a"]
PREFIXES = ["A=1", "env B=2", "timeout 9", "nice -n 1", "nohup", "stdbuf -oL", "xargs", "env -u C"]
AROUND = [
    "bash > a <<'E{n}' ; true\n{}\nE{n}",
    *("true && {}", "false || {}", "true\n{}", "{}\ntrue", "( {}\n)", "{{ {}\n}}", "echo $( {}\n)"),
    *(': "$( {}\n)"', "if true; then {}\nfi", "for a in b; do {}\ndone", "cat <( {}\n)", "{{ {}\n}} | cat"),
    *("true | true | true\n{}", "f{n}() {{ {}\n}}; f{n}", "# it's\n{}", "case a in a) {}\n;; esac"),
    *("bash -c {quoted}", "eval {quoted}", "bash <<'E{n}'\n{}\nE{n}", "bash <<< {quoted}"),
    *("bash <<'E{n}' 2>&1 | cat\n{}\nE{n}", "cat <<E{n}; true\nit's \"\nE{n}\n{}", "true; time {{ {}\n}}"),
    *("echo == a ==\n{}", "p{n}=bash; $p{n} -c {quoted}", "find . -maxdepth 0 -exec bash -c {quoted} \\;"),
]
NOISE = [*" \n\t;|&<>()'\"`$\\{}[]*=#!-", "<<", "$(", "\\\n", "${a:-", "((", "[[ ", "; p0=true; ", "<<E0 "]
WORDS = [
    *NOISE,
    *"~é\0\r",
    " a ",
    "git ",
    "rm ",
    "cd ",
    "find ",
    "env ",
    "sh -c ",
    "xargs ",
    "a=",
    "$a",
    "cat ",
]


@st.composite
def scripts(draw):
    prefixes = sorted(draw(st.sets(st.sampled_from(PREFIXES), max_size=2)), key=PREFIXES.index)
    script = " ".join([*prefixes, draw(st.sampled_from(PROGRAMS)), draw(st.sampled_from(ARGUMENTS))])
    for depth, form in enumerate(draw(st.lists(st.sampled_from(AROUND), max_size=4))):
        script = form.format(script, quoted=shlex.quote(script), n=depth)
    return script


class Rig:
    def __init__(self, runner, workspace):
        self._runner, self._workspace = runner, workspace

    def outcome(self, script, mode="sandboxed"):
        rules = {"allow": ["Bash"], "deny": ["Bash(marker act *)", "Read(.env)"]}
        return self._runner.run(
            GateHarness(self._workspace, self._workspace.root, mode, **rules).bash(script)
        )

    def runs_the_marker(self, script):
        async def run():
            line = f"PATH=$PWD:$PATH timeout 5 bash -c {shlex.quote(script)} 9>&1 >/dev/null 2>&1 | cat"
            await (await self._workspace.shell(line, said.extend)).wait()

        said, marker = bytearray(), self._workspace.root / "marker"
        marker.write_text('#!/bin/sh\necho "ran $1." >&9\n')  # a stray redirection may have emptied it
        marker.chmod(0o755)
        self._runner.run(run())
        return b"ran act." in said


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home"))}
    with asyncio.Runner() as runner:
        policy = SandboxPolicy(tmp_path_factory.mktemp("project"), {})
        workspace = runner.run(open_workspace(policy, "bubblewrap", environ, print))
        yield Rig(runner, workspace)
        runner.run(workspace.aclose())


@given(scripts())
def test_a_denied_command_is_denied_however_it_is_wrapped(rig, script):
    assert rig.runs_the_marker(script)
    assert rig.outcome(script) == "deny"


@given(scripts(), st.integers(0, 2**32).map(random.Random))
def test_what_is_allowed_never_runs_a_denied_command(rig, script, chance):
    for _ in range(chance.randrange(1, 4)):
        at = chance.randrange(len(script) + 1)
        script = script[:at] + chance.choice(NOISE) + script[at:]
    assert rig.outcome(script) != "allow" or not rig.runs_the_marker(script), script


@given(
    st.lists(st.sampled_from(WORDS), max_size=12).map("".join), st.sampled_from(["default", "acceptEdits"])
)
def test_any_text_gets_a_decision(rig, text, mode):
    assert rig.outcome(text, mode) in ("allow", "ask", "deny")
