"""What undo could not restore is asked about before a command destroys it, and named if one does."""

from jumar import Answer
from jumar import events as ev
from jumar.testing import call
from support.history import bash, put
from support.runs import repository, write

LARGE = 6 << 20
DESTROYERS = {
    "rm app.db": "app.db",
    "rm -rf data": "data/set.bin",
    "mv file.txt app.db": "app.db",
    "cp other/set.bin data": "data/set.bin",
    "mv app.db $TMPDIR": "app.db",
    "mv app.db old.db && rm old.db": "app.db",
    "git clean -fdx": "app.db, data/set.bin",
    "git clean -fX": "app.db",
    "find . -name '*.bin' -delete": "data/set.bin",
    "echo > app.db": "app.db",
    "cd data && truncate -s 0 set.bin": "data/set.bin",
    "echo | tee app.db": "app.db",
    "dd if=/dev/null of=app.db": "app.db",
    "rm -rf tools": "1 commit",
    "rm -rf vendor": "1 commit",
    "git clean -ffdx tools": "1 commit",
}
HARMLESS = [
    "rm -rf node_modules build env program lib.so other",
    "find . -name __pycache__ -prune -exec rm -rf {} +",
    "echo >> log; echo > log; mv -n log app.db; git clean -fd; git clean -fdx tools/inner; rm -f .git/x.lock",
    "truncate -s 6M mine; mkdir scratch; cp -r tools/inner scratch",
    "echo > mine; rm -rf mine scratch",
    "mkdir old; mv app.db old",
]


def sparse(project, *names):
    for name in names:
        write(project, {name: b"\x7fELF" if name == "program" else b"data"})
        with open(project / name, "r+b") as file:
            file.truncate(LARGE)


def refuser(reasons):
    async def refuse(question):
        reasons.append(question.reason)
        return Answer(False)

    return refuse


async def test_it_asks_about_irreplaceable_files_and_nothing_else(harness, project):
    write(project, {".gitignore": "*\n!file.txt\n", "env/pyvenv.cfg": "", "other/set.bin": "small"})
    repository(project)
    sparse(project, "app.db", "data/set.bin", "node_modules/a", "build/a", "env/a", "program", "lib.so")
    (project / "program").chmod(0o755)
    repository(project / "tools/inner")
    repository(project / "vendor/patched")
    reasons = []
    steps = [*map(bash, DESTROYERS)], [*map(bash, HARMLESS)], bash("rm -r old"), "Done."
    run = await harness.run(steps, approver=refuser(reasons))
    asked = [event.question.subject for event in run.of(ev.ApprovalAsked)]
    assert asked == [*DESTROYERS, "rm -r old"]
    for reason, named in zip(reasons, [*DESTROYERS.values(), "old/app.db"], strict=True):
        assert named in reason and "node_modules" not in reason and "build" not in reason
    assert (project / "old/app.db").stat().st_size == LARGE and not (project / "node_modules").exists()
    assert "Undo cannot" not in run.notices


async def test_a_write_over_a_file_that_is_not_stored_asks(harness, project):
    sparse(project, "large")
    write(project, {"small": "small"})
    reasons = []
    steps = [call("Read", file_path="small"), put("small", "new"), put("large", "new"), "Done."]
    await harness.run(steps, approver=refuser(reasons))
    assert reasons == ["Undo could not restore large: snapshots hold no copy."]
    assert (project / "small").read_text() == "new" and (project / "large").stat().st_size == LARGE
