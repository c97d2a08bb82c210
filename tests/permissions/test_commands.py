import sys

import pytest

from jumar.core.protocols.approval import Answer

HIDING_PLACES = [
    *("bash <<'E'\n\\git push\nE", "bash <<'E' >a\n\n\\git push\nE", "a >b\n\n\\git push"),
    *("git push", "git   push origin", "a && git push", "a || git push &", "a\ngit push", "a | git push"),
    *("echo $(git push)", 'echo "a `git push`"', "echo `a` `git push`", "cat <(git push)", "a=$(git push)"),
    *("echo ${a:-`git push`}", "echo `echo \\`git push\\``", "export A=$(git push)", "[ -n $(git push) ]"),
    *("cat <<E\n$(git push)\nE", "cat <<E\n`git push`\nE", "cat <<-E\n\t$(git push)\n\tE"),
    *(
        "cat <<E && git push\na\nE",
        "cat <<E | git push\na\nE",
        "bash <<'E'\ngit push\nE",
        "sh <<< 'git push'",
    ),
    *("for a in b; do git push; done", "if a; then git push; fi", "case a in b) git push;; esac"),
    *("f() { git push; }", "! git push", "time { git push; }", "time (git push)", "coproc git push"),
    *("A=1 git push", "env -u A B=1 git push", "sudo -u a git push", "timeout -s 9 5 git push"),
    *("watch -n1 'git push'", "env -S 'git push'", "uv run --with a git push", "flock a -c 'git push'"),
    *(
        "git -C dir push",
        "git -c a=b --no-pager push",
        "/usr/bin/git push",
        "\\git 'pu'\"sh\"",
        "gi\\\nt push",
    ),
    *(
        "$'g\\x69t' push",
        'git $"push"',
        "git >a push",
        "git 2>&1 push",
        "a && git >b push",
        "git <<E push\nE",
    ),
    *("bash -lc 'git push'", "bash -o pipefail -c 'git push'", "eval git push", "trap 'git push' EXIT"),
    *("xargs -n1 git push", "xargs -I {} git push {}", "find . -exec a {} + -exec git push \\;"),
    *("git\\\n 2>&1 push", "env a.b=1 git push"),
    *("a\n\\git push", "a | b\nc | d | e\ngit push > g && h", "git push; echo 'open"),
]


@pytest.mark.parametrize(("behaviour", "mode"), [("deny", "bypassPermissions"), ("ask", "sandboxed")])
async def test_a_rule_finds_its_command_anywhere(make_gate, behaviour, mode):
    at = make_gate(mode, allow=["Bash"], **{behaviour: ["Bash(git push:*)"]})
    await at.expect(behaviour, HIDING_PLACES)
    assert all("matches the" in decided.reason for decided in at.decisions)
    # `git push` is parsed anyway, since it may destroy. Here only the rule calls for the parser.
    await make_gate(mode, **{behaviour: ["Bash(make:*)"]}).expect(behaviour, ["a && make", "A=1 env make b"])
    await at.expect(
        "allow",
        [
            *("echo git push", "git pushy", "git log --grep 'git push'", "a # git push", "git add $a"),
            *("cat <<'E'\n$(git push)\nE", "echo '$(git push)'", "command -v git", "echo a \\\n  git push"),
            *("git commit -m \"$(cat <<'E'\nit's `git push`\nE\n)\"", "python - <<E\nprint('a')\nE\nls"),
            *("cat > a.sh <<'E'\n  git push\nE", 'echo "a\ngit push"', "a |\n  b &&\n  c", "[ -f a ] && b"),
        ],
    )


async def test_a_program_under_a_directory_of_the_environment_is_known_by_its_name(make_gate):
    at = make_gate(deny=["Bash(git push *)"])
    await at.expect("allow", ["$HOME/.cargo/bin/cargo test", '"${VIRTUAL_ENV}/bin/python" -V'])
    await at.expect("deny", ["$HOME/bin/git push", "HOME='git push '; $HOME/a"])
    await at.expect("ask", ["read JAVA_HOME; $JAVA_HOME/a", "$HOME/$a push"])


async def test_what_cannot_be_known_is_never_allowed_by_rule(make_gate):
    unclear = [
        "bash <<'E'[\ngit push\nE",
        *("$a push", "$(echo git) push", "gi? push", "{git,push}", 'eval "$a"', "a | sh", 'sh -c "$a"'),
        *(
            "echo 'open",
            "xargs sh -c",
            "source <(a)",
            "[ a > b ]",
            "[ a || b ]",
            "ls \\ #; git push",
            "ls\r#; git push",
        ),
        *("a='b[$(git push)]'; echo $((a))", "cat <<E\n E\necho '\nE\ngit push\n'", "git 2\\\n>&1 push"),
    ]
    await make_gate(deny=["Bash(git push *)"]).expect("ask", [*unclear, "git $a", "xargs git", "git {push,}"])
    await make_gate("default", allow=["Bash", "Bash(* *)"]).expect("ask", unclear)
    await make_gate().expect("allow", unclear)


ALLOW_RULES = [
    (
        "npm test",
        ["npm  'test'", "timeout 9 nice npm test", "CI=1 npm test"],
        ["npm test a", "./npm test"],
    ),
    ("make *", ["make", "make a | tail -3", "bash -c 'make a'", "make $(pwd)"], ["maker", "make; b"]),
    ("make:*", ["make 2>&1 >/dev/null", "a=1; make $a"], ["make $(b)", "make > a", "sudo make"]),
    (
        "make:*",
        ["env CI=1 make"],
        ["PATH=. make", "PATH=.; make", "env A=1 make", "BASH_ENV=a bash -c make"],
    ),
    ("make*", ["maker"], ["make < /etc/passwd", "./timeout 1 make", "time -o a make"]),
    ("git * main", ["git push origin main", "git -C sub push a main"], ["git push main a"]),
    ("git add *", ["git -C sub add a"], ["git -c core.pager=a add b", "git -C /usr add a"]),
    ("A=1 make *", ["A=1 make a"], ["A=1 B=2 make", "A=2 make"]),
    ("find *", ["find / -name a", "find . -delete"], ["find . -exec a {} +"]),
    ("uv run *", ["uv run pytest"], ["uv sync"]),
    ("a && b > c", ["a && b > c"], ["a"]),
    ('say "a  b" \\*', ["say 'a  b' '*'"], ["say 'a  b' c"]),
]


async def test_allow_rules(make_gate):
    for rule, allowed, others in ALLOW_RULES:
        at = make_gate("default", allow=[f"Bash({rule})"])
        await at.expect("allow", allowed)
        await at.expect("ask", others)


async def test_a_deny_rule_may_span_a_pipe(make_gate):
    at = make_gate(deny=["Bash(curl * | tar *)", "Bash(git * main)"])
    await at.expect("deny", ["ls; curl a  | tar x"])
    await at.expect("allow", ["curl a", "git status; echo main"])


async def test_known_read_only_commands(make_gate, project):
    (project / "sub").mkdir()
    (project / "out").symlink_to("/etc/passwd")
    at = make_gate("default")
    await at.expect(
        "allow",
        [
            *(
                "cd sub && git status 2>/dev/null | head",
                "grep -rn /api/ . | sort | uniq -c",
                "git branch -a",
            ),
            *("sed -n 1,5p a", "find . -name '*.py'", "echo $HOME", "git -C sub log --oneline", "wc -l < a"),
        ],
    )
    await at.expect(
        "ask",
        [
            *(
                "cat /etc/passwd",
                "cat out",
                "cat o*",
                "cat ../a",
                "cd .. && ls",
                "cd; ls",
                "cat $a",
                "ls > a",
            ),
            *(
                "sed -i s/a/b/ c",
                "sed -n 'w a' b",
                "sort -o a b",
                "uniq a b",
                "find . -delete",
                "rg --pre a b",
            ),
            *(
                "git branch a",
                "git diff --output=a",
                "git -c a=b status",
                "printf -v PATH a",
                "ls | xargs cat",
            ),
            *("grep -f /etc/passwd a", "./ls", "LD_PRELOAD=a ls", "for PATH in .; do ls; done", "> a"),
        ],
    )


async def test_redirections_are_edits(make_gate):
    at = make_gate("default", allow=["Bash(make *)", "Edit(out/**)"])
    await at.expect("allow", ["make > out/log", "cd out && make >> log"])
    await at.expect("ask", ["make > log", "make &> $a", "{ make; } > log", "make >& log"])
    at = make_gate("acceptEdits")
    await at.expect("allow", ["echo a > b", "mv a b"])
    await at.expect("ask", ["cp /etc/passwd a", "mv a ..", "cp -t /usr a", "echo > .git/config"])


async def test_path_rules_reach_readers_and_writers(make_gate, project):
    (project / ".env").touch()
    (project / "sub").mkdir()
    at = make_gate(deny=["Read(./.env)", "Edit(*.lock)"], ask=["Read(*.pem)"])
    await at.expect(
        "deny",
        [
            *("cat .env", "grep a .env", "sed -n p .e*", "cd sub && head ../.env", "wc < .env", "cp .env a"),
            *("a=.env; cat $a", ". .env", "echo > a.lock", "a | tee a.lock", "sed -i s/a/b/ a.lock"),
        ],
    )
    await at.expect("ask", ["cat a.pem"])
    await at.expect(
        "allow", ["cat .env.example", "grep .env .gitignore", "echo .env", "cat a.lock", "ls .env"]
    )


ALWAYS = [
    ("pytest -q 'a b'", ["pytest *"], '"pytest" c'),
    (
        "cd . && npm run build && git commit -m a | tail",
        ["npm run build *", "git commit *"],
        "git commit",
    ),
    ("timeout 5 python -m pytest -x", ["python -m pytest *"], "python -m pytest"),
    ("python 'my tool.py' a", ["python 'my tool.py' *"], 'python "my tool.py" b'),
    ("uv run pytest a", ["uv run pytest *"], "uv run pytest b"),
    ("sudo apt install a", ["sudo apt install *"], "sudo apt install b"),
    ("bash -c 'cargo test'", ["cargo test *"], "cargo test a"),
    ("A='1 2' pytest", ["'A=1 2' pytest *"], "A='1 2' pytest b"),
    ("python -c 'print(2*3)'", ["python -c 'print(2\\*3)'"], 'python -c "print(2*3)"'),
    ("docker run a", ["docker run a"], "docker  run a"),
    ("awk 1 a", ["awk 1 a"], "awk '1' a"),
    *[(command, [], None) for command in ("python", "python - <<E\na\nE", "a | sh", "a > b", "awk $a")],
]


async def test_always(make_gate):
    for command, rules, covered in ALWAYS:
        at = make_gate("default")
        at.answer = Answer(True, always=True)
        assert await at.bash(command) == "ask"
        assert at.questions[0].subject == command
        assert list(at.questions[0].rules) == at.remembered == [f"Bash({rule})" for rule in rules]
        if covered:
            await at.expect("allow", [command, covered])
        at.answer = Answer(False)
        await at.expect(
            "ask", ["python -c 'print(2+3)'", "uv run a", "sudo a", "bash a", "timeout 5 a", "git push"]
        )


async def test_an_everyday_command_does_not_load_the_parser(make_gate, monkeypatch):
    monkeypatch.setitem(sys.modules, "jumar.permissions.shell.script", None)
    at = make_gate(allow=["Bash(make *)"])
    await at.expect("allow", ["pytest -q", "git add -A && git commit -m format", "npm install"])
    with pytest.raises(ImportError):
        await at.bash("rm a")


async def test_a_huge_or_deeply_nested_command_asks(make_gate):
    nested = 'eval "$(' * 40 + "a" + ')"' * 40
    await make_gate(deny=["Bash(git push *)"]).expect("ask", ["a && " * 1100 + "a", nested])


async def test_a_deny_rule_raises_no_prompt_for_what_models_write(make_gate):
    await make_gate(deny=["Bash(git push *)", "Bash(rm -rf /)", "Read(.env)"]).expect(
        "allow",
        [
            "python - <<'EOF' 2>&1 | tail -5\nprint('git push')\nEOF",
            'python - <<EOF; echo done\nprint("$HOME")\nEOF',
            "cat > a.py <<'EOF' ; python a.py\nprint(1)\nEOF",
            "cat > a <<EOF\n  $(date)\nEOF",
            "py=.venv/bin/python; $py a.py && $py -m pytest",
            'T="python -m pytest -q"; $T a; $T b',
            "for py in python3.11 python3.12; do $py -V; done",
            "d=$(mktemp -d); trap 'rm -rf \"$d\"' EXIT; $d/bin/pip list",
            "$(which python) -V",
            'timeout 60 bash -c "cd $PWD && pytest"',
            "find . -name __pycache__ -exec rm -rf {} +",
            "rm -rf /var/$name",
            "time for a in 1 2; do pytest; done",
            "echo == tests ==; ls",
        ],
    )


async def test_a_variable_is_known_only_if_it_is_set_in_one_place(make_gate, project):
    (project / "push").touch()
    at = make_gate(deny=["Bash(git push *)"])
    await at.expect("deny", ["a=git; $a push", "a='git push'; $a", "false && a=echo; $a git push"])
    await at.expect(
        "ask",
        [
            "a=push; git $a",
            "git pu*",
            "git pu* $b",
            "a=ls; while b; do $a push; a=git; done",
            "a=ls; while b; do c=$a; $c push; read a; done",
            "a=git_push; IFS=_; $a",
            "declare -l a=GIT; $a push",
            "a='gi?'; $a push",
        ],
    )
    await make_gate("default", allow=["Bash(make *)"]).expect("ask", ["a=make; $a", 'a=make; bash -c "$a"'])
