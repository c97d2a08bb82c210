import subprocess

import pytest

from jumar.frontends.cli.main import main
from support.runs import needs


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("jumar doc", "doctor"),
        ("jumar --permission-mode acc", "acceptEdits"),
        ("jumar --store s", "sqlite"),
        ("jumar --no-m", "--no-memory"),
        ("jumar fix --max-bud", "--max-budget-usd"),
        ("jumar rewind --conv", "--conversation"),
        ("jumar mcp add --scope p", "project"),
        ("jumar memory emb", "embed"),
        ("jumar --settings my", "my.json"),
        ("jumar batch my", "my.json"),
    ],
)
def test_bash_completes_commands_flags_and_values(words, offered, capsys, tmp_path):
    (tmp_path / "my.json").touch()
    assert main(["completions", "bash"]) == 0
    trial = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _shtab_jumar; echo ${{COMPREPLY[@]}}"
    script = capsys.readouterr().out + trial
    assert subprocess.check_output(["bash"], input=script, text=True, cwd=tmp_path) == f"{offered}\n"


@pytest.mark.parametrize("shell", [pytest.param(name, marks=needs(name)) for name in ("zsh", "fish")])
def test_other_shells_accept_their_scripts(shell, capsys, environ):
    assert main(["completions", shell]) == 0
    script = capsys.readouterr().out
    assert "max-budget-usd" in script
    subprocess.run([shell, "-n"], input=script, text=True, env=environ, check=True)
