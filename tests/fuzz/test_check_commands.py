"""What is read from the text of a check."""

from hypothesis import given
from hypothesis import strategies as st

from jumar.verify.ecosystems.shell_parser import hides_failure, invocations
from jumar.verify.protection.check_files import find_check_files

WORDS = [*";&|(){}'\"\\\n>#`=", "&&", "||", "2>&1", "$(", "A=b", "make", "npm", "sh", "true", "exit 0"]
TEXT = st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=10).map(" ".join)
SOUND = st.sampled_from(
    ["run", "A=b run -k 'x || true'", 'run "; echo"', "(cd a && run)", "{ run; }", "run 2>&1", "run &>log"]
)


@given(TEXT, TEXT, st.booleans())
def test_any_text_is_read(check, file, read):
    assert hides_failure(check, tests_were_read=read) != ""
    assert all(invocation.words for invocation in invocations(check))
    files = {"Makefile": f"test:\n\t{file}\n{check}", "justfile": f"test:\n  {file}", "check.sh": file}
    found = find_check_files(
        f"make test; just test; sh check.sh; {check}", lambda path: files.get(path, ""), [*files]
    )
    assert "check.sh" in found.setup_files


@given(st.lists(SOUND, min_size=1, max_size=4), st.sampled_from([" && ", "&&", " &&\n", " \\\n  && "]))
def test_a_sound_check_is_not_doubted(parts, joint):
    assert hides_failure(joint.join(parts), tests_were_read=False) is None


@given(
    SOUND,
    st.sampled_from(["||", " || ", " ||\n", " \\\n || ", ";", "\n"]),
    st.sampled_from(["true", ":", "exit 0", "echo no", "/bin/true", "{ echo no; }", "(true)"]),
    st.sampled_from(["", ";", "\n", " # never fails", " # it's fine", " 2>/dev/null", " && echo done"]),
)
def test_a_check_that_cannot_fail_is_doubted(check, joint, success, ending):
    assert hides_failure(check + joint + success + ending, tests_were_read=False)
