"""`jumar verify`: which change it judges, what it prints, and what it refuses."""

import json

import pytest

from support.changes import BEFORE, CAPPED, CART, CART_TESTS, PROVEN
from support.runs import PYTEST, git, needs_bubblewrap, write

QUICK = ("--evidence-seconds", "0")


def changed_files(repo, *arguments):
    return json.loads(repo.verify(*arguments, *QUICK, "--output-format", "json").stdout)["changed_files"]


def test_a_branch_is_compared_with_the_commit_where_it_began(repo):
    repo.commit(BEFORE | {".gitignore": "*.log\n", "gone.txt": "x"})
    git(repo.root, "branch", "topic")
    repo.commit({"later.txt": "only on main"})
    git(repo.root, "checkout", "-q", "topic")
    repo.commit({"committed.txt": "x"})
    write(repo.root, {"staged.txt": "x", "néw file.txt": "x", "a.log": "x", "__pycache__/a.pyc": "x"})
    git(repo.root, "add", "staged.txt")
    (repo.root / "gone.txt").unlink()
    (repo.root / "cart.py").touch()
    assert changed_files(repo) == ["gone.txt", "néw file.txt", "staged.txt"]
    assert changed_files(repo, "main") == ["committed.txt", "gone.txt", "néw file.txt", "staged.txt"]


def test_it_works_in_a_subdirectory_of_a_worktree_with_converted_line_endings(repo, tmp_path):
    repo.commit(
        {".gitattributes": "*.py eol=crlf\n", **{f"app/{name}": text for name, text in BEFORE.items()}}
    )
    git(repo.root, "worktree", "add", "-q", str(tmp_path / "other"))
    repo.harness.project = tmp_path / "other/app"
    write(repo.harness.project, {name: text.replace("\n", "\r\n") for name, text in PROVEN.items()})
    result = json.loads(repo.verify("--output-format", "json").stdout)
    assert (result["evidence"]["level"], result["evidence"]["statements"]) == ("proven", 2)


def test_changes_outside_the_directory_are_never_passed_over_in_silence(repo):
    repo.commit({"top.py": "", "app/a.txt": ""})
    repo.harness.project = repo.root / "app"
    write(repo.root, {"top.py": "a = 1\n"})
    done = repo.verify(check="true")
    assert done.returncode == 2 and "not judged: top.py. Run this at the top" in done.stderr
    write(repo.root, {"app/a.txt": "changed"})
    done = repo.verify(*QUICK, check="true")
    assert done.returncode == 0 and "not judged: top.py" in done.stderr


def test_the_check_is_found_and_a_broken_test_fails_the_change(repo):
    repo.harness.environ["PATH"] = f"{PYTEST.split()[0].rpartition('/')[0]}:{repo.harness.environ['PATH']}"
    repo.commit(BEFORE | {"pytest.ini": ""})
    write(repo.root, {"cart.py": CART.replace("- discount", "+ discount")})
    done = repo.harness.command("verify")
    assert done.returncode == 1
    assert "failed. 1 test failed" in done.stdout and "test_total: assert 15 == 9" in done.stdout


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--require", "covered"), 1)])
def test_only_require_makes_weak_evidence_an_error(repo, flags, code):
    repo.commit(BEFORE)
    write(repo.root, {"cart.py": f"{CART}\n\ndef tax(price):\n    return price // 5\n"})
    done = repo.verify(*flags)
    assert done.returncode == code
    assert "verified, but with no evidence" in done.stdout and "cart.py:6" in done.stdout


def test_a_projects_setting_may_require_proof_without_trust(repo):
    repo.commit(BEFORE | {".jumar/settings.json": '{"require": "proven"}'})
    assert repo.verify().returncode == 1


def test_markdown_keeps_the_projects_text_as_text(repo):
    name = "<img src=x> @team [a](https://example.com) `b`"
    test = f"\n\nimport pytest\n\n\n@pytest.mark.parametrize('x', [{name!r}])\ndef test_cap(x):\n"
    repo.commit(BEFORE)
    write(
        repo.root, {"cart.py": CAPPED, "test_cart.py": f"{CART_TESTS}{test}    assert total([5], 8) == 0\n"}
    )
    from markdown_it import MarkdownIt

    html = MarkdownIt().render(repo.verify("--output-format", "markdown").stdout)
    assert "<h3>jumar: verified and proven</h3>" in html
    assert "&lt;img src=x&gt;" in html and "<a" not in html and "@team" not in html


@needs_bubblewrap
def test_programs_that_the_repository_names_run_confined(repo, tmp_path):
    repo.commit(BEFORE | {".gitattributes": "*.py filter=mine\n"})
    for step in ("clean", "smudge"):
        git(repo.root, "config", f"filter.mine.{step}", f"touch {tmp_path}/home/ran; cat")
    write(repo.root, PROVEN)
    assert changed_files(repo) == ["cart.py", "test_cart.py"] and not (tmp_path / "home/ran").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "'nowhere' is not a commit, branch or tag"),
        (["main..topic"], "not a range"),
        (["--require", "none"], "invalid choice"),
        (["--evidence-seconds", "-1"], "must be 0 or more"),
        (["--sandbox", "none"], "pass --yes"),
        (["--target", "nothing"], "matches no test"),
    ],
)
def test_bad_usage(repo, arguments, message):
    repo.commit(BEFORE)
    done = repo.verify(*arguments)
    assert done.returncode == 2 and message in done.stderr


def test_outside_a_repository(harness):
    done = harness.command("verify", "--check", "true")
    assert done.returncode == 2 and "Run this in a git repository" in done.stderr
