import os
from unittest import mock

import jumar
from jumar.frontends.cli.main import main
from jumar.testing import ScriptedModel, call


async def test_a_timeline_shows_a_change_of_mode_and_names_few_of_many_files(harness, capsys):
    model = ScriptedModel([call("Bash", command="touch {10..39}"), "Done."])
    async with jumar.Session(harness.options(model)) as session:
        await session.run("Go.")
        await session.set_mode("plan")
    with mock.patch.dict(os.environ, harness.environ, clear=True):
        assert main(["show", session.id, "--no-diffs"]) == 0
    shown = capsys.readouterr().out
    assert shown.count("added") == 10 and "and 20 more files" in shown and "The mode is now plan." in shown
