"""The examples in docs/internals/extending.md work, when they are applied to a copy of the source."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import jumar
from support.model_server import ModelServer, call
from support.runs import needs, write

PAGE = Path(__file__).parents[1] / "docs/internals/extending.md"
PERL_PROJECT = {
    "cpanfile": "",
    "lib/Sum.pm": "package Sum;\nsub add { $_[0] - $_[1] }\n1;\n",
    "t/sum.t": "use Test::More;\nuse Sum;\nis(Sum::add(1, 2), 3, 'adds');\nok(1, 'loads');\ndone_testing;\n",
}


def patch(path, diff):
    text = path.read_text()
    for hunk in diff.split("...\n"):
        lines = hunk.splitlines(keepends=True)
        old = "".join(line[1:] for line in lines if line[0] != "+")
        new = "".join(line[1:] for line in lines if line[0] != "-")
        assert text.count(old) == 1, f"{path.name} no longer has:\n{old}"
        text = text.replace(old, new)
    path.write_text(text)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The variables under which Python imports the extended copy."""
    source = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(Path(jumar.__file__).parent, source / "jumar")
    for block in MarkdownIt().parse(PAGE.read_text()):
        if block.info in ("python", "diff"):
            title, _, content = block.content.partition("\n")
            path = package / title.removeprefix("# ")
            if block.info == "python":
                path.write_text(content)
            else:
                patch(path, content)
    return {"PYTHONPATH": str(source)}


def test_the_tool_follows_read_rules(harness, project, extended):
    write(project, {"a.txt": "one\ntwo\n", "b.txt": "secret\n"})
    calls = [call("CountLines", file_path=name) for name in ("a.txt", "b.txt")]
    with ModelServer([*calls, "Done."]) as server:
        harness.json("-p", "Count", "--disallowedTools", "Read(b.txt)", server=server, env=extended)
    counted, denied = server.results()
    assert counted == "2" and "Read(b.txt)" in denied


def test_the_option_reaches_the_prompt_of_the_provider(harness, extended):
    with ModelServer(["Bonjour."]) as server:
        variables = extended | {"ACME_BASE_URL": f"{server.url}/v1", "ACME_API_KEY": "dummy"}
        done = harness.command("-p", "Hi", "--model", "acme/one", "--language", "French", env=variables)
    assert done.stdout.startswith("Bonjour.")
    assert "Answer in French." in str(server.requests[0])


@needs("prove")
def test_the_test_runner_is_found_and_read(harness, project, extended):
    write(project, PERL_PROJECT)
    with ModelServer([call("Bash", command="sed -i 's/ - / + /' lib/Sum.pm"), "Done."]) as server:
        code, result = harness.json("fix", server=server, env=extended)
    assert (code, result["verdict"]) == (0, "verified")
    assert "t/sum.t::adds" in str(server.requests[0])


def test_the_event_can_be_stored(environ, extended):
    program = (
        "from msgspec.json import decode, encode; from jumar.core.events import Event, Pruned\n"
        "assert decode(encode(Pruned(3)), type=Event) == Pruned(3)"
    )
    subprocess.run([sys.executable, "-c", program], env=environ | extended, check=True)
