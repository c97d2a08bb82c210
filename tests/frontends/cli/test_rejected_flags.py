import pytest

from jumar.frontends.cli.main import main


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("batch tasks --webhook URL", "batch takes no --webhook"),
        ("batch one two", "one file or directory"),
        ("batch tasks --jobs many", "See jumar batch --help"),
        ("eval suite --webhook URL", "eval takes no --webhook"),
        ("eval suite --input-format stream-json", "eval takes no --input-format"),
        ("answer ID approve --attempts 2", "answer takes no --attempts"),
        ("answer ID approve --continue", "answer takes no --continue"),
        ("answer ID approve --input-format stream-json", "answer takes no stream-json"),
        ("fix --attempts 2 --webhook URL", "cannot go with --attempts"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(project, monkeypatch, capsys, words, message):
    monkeypatch.chdir(project)
    assert main(words.split()) == 2 and message in capsys.readouterr().err
