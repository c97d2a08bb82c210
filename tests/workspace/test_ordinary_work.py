"""Everyday commands that meet the sandbox: they work, or the result says what would let them."""

import json

import pytest

from jumar import events
from jumar.testing import call
from support.runs import CONTRACT, SANDBOXES, git, needs, repository, write

sandboxes = pytest.mark.parametrize("sandbox", SANDBOXES)


@pytest.fixture
def results(harness, tmp_path):
    write(tmp_path / "home", {".gitconfig": "[user]\nname = t\nemail = t@example.com\n"})

    async def run(*steps, **options):
        steps = [call("Bash", command=step) if isinstance(step, str) else step for step in steps]
        run.last = await harness.run([*steps, "Done."], **({"approver": None} | options))
        return run.last.results

    return run


def commit(project, files, branch=None):
    if branch:
        git(project, "checkout", "-qb", branch)
    write(project, files)
    git(project, "add", ".")
    git(project, "commit", "-qm", "change")


@pytest.mark.parametrize("sandbox", CONTRACT)
async def test_no_provider_key_reaches_a_command_from_the_shell_or_the_settings(results, harness):
    keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_KEY", "OPENROUTER_API_KEY"]
    harness.environ |= dict.fromkeys([*keys, "AWS_BEARER_TOKEN_BEDROCK"], "hush")
    chosen = dict.fromkeys(keys, "hush") | {"NPM_TOKEN": "meant", "STRIPE_API_KEY": "meant"}
    look = "env | grep -E '=(hush|meant)' | sort"
    [seen] = await results(look, settings=[json.dumps({"env": chosen})], permission_mode="bypassPermissions")
    assert seen.split() == ["NPM_TOKEN=meant", "STRIPE_API_KEY=meant"]


@needs("git")
async def test_a_rebase_continues_with_the_message_that_it_has(results, project):
    repository(project)
    git(project, "branch", "base")
    commit(project, {"file.txt": "theirs"}, "upstream")
    git(project, "checkout", "-q", "base")
    commit(project, {"file.txt": "ours"})
    await results("git rebase upstream", "echo both > file.txt; git add .; git rebase --continue")
    assert git(project, "status", "-sb") == "## base\n" and git(project, "show", "HEAD:file.txt") == "both\n"


@needs("git")
@sandboxes
async def test_git_does_not_start_what_a_read_only_file_would_stop_half_way(results, project):
    repository(project)
    git(project, "branch", "start")
    commit(project, {".mcp.json": "{}", "file.txt": "two"}, "servers")
    git(project, "update-ref", "refs/remotes/origin/remote-only", "HEAD")
    git(project, "checkout", "-q", "start")
    stranding = [
        *("checkout servers", "checkout -", "switch -c new servers", "switch remote-only", "merge servers"),
        *("rebase servers", "cherry-pick servers", "cherry-pick start..servers", "reset --hard servers"),
    ]
    for result in await results(*(f"git {command}" for command in stranding)):
        assert "half-way" in result and ".mcp.json" in result and "dangerouslyDisableSandbox" in result
    assert git(project, "status", "-sb") == "## start\n"

    harmless = ["checkout -qb next", "checkout servers -- file.txt", "commit -qam two", "revert --no-edit @"]
    await results(*(f"git {command}" for command in [*harmless, "merge start", "switch -q start"]))
    assert not any(event.result.is_error for event in results.last.of(events.ToolFinished))


@needs("git")
@sandboxes
async def test_a_lost_change_to_gits_configuration_is_explained_even_if_git_succeeds(results, project):
    repository(project)
    [result] = await results("git checkout --track -b next")
    assert "git -c" in result and "next" not in (project / ".git/config").read_text()


@needs("git")
@sandboxes
async def test_a_commit_that_cannot_be_signed_is_explained(results, project, tmp_path):
    repository(project)
    write(tmp_path / "home", {".gnupg/pubring.kbx": ""})
    [result] = await results("git -c gpg.program=false commit -S --allow-empty -m a")
    assert "signing keys" in result


@sandboxes
async def test_the_grant_that_is_offered_is_narrow_and_would_help(results, project, tmp_path, sandbox):
    home = tmp_path / "home"
    write(home, {"notes": "", ".toolrc": ""})
    node = f"echo \"ENOENT: no such file or directory, mkdir '{home}/.tool'\"; false"
    found = await results(
        "mkdir ~/.tool",
        node,
        "echo > ~/.toolrc",
        f"echo '{home}/notes: Permission denied'; false",
        disallowed_tools=["Read(~/notes)"],
    )
    assert all(f"make {home}/.tool and grant it" in result for result in found[:2])
    assert "allowWrite" in found[2] and "--add-dir" not in found[2]
    assert "deny rule" in found[3] and "allowRead" not in found[3]


@pytest.mark.parametrize("sandbox", SANDBOXES[1:])
async def test_with_no_private_tmp_the_model_is_sent_to_the_one_that_it_has(results, tmp_path):
    name = f"/tmp/jumar-test-{tmp_path.parent.name}-{tmp_path.name}"
    found = await results(f"echo > {name}", call("Write", file_path=name, content=""))
    assert all("$TMPDIR" in result and "--add-dir" not in result for result in found)


@needs("javac")
@pytest.mark.parametrize("sandbox", SANDBOXES[1:])
async def test_java_makes_its_temporary_files(results, project):
    body = 'java.io.File.createTempFile("abc", ""); System.out.print("made");'
    write(
        project,
        {"A.java": f"class A {{ public static void main(String[] a) throws Exception {{ {body} }} }}"},
    )
    assert (await results("java -XX:TieredStopAtLevel=1 A.java"))[0].endswith("made")


@needs("mvn")
@pytest.mark.parametrize("sandbox", SANDBOXES[:1])
async def test_maven_asks_through_the_proxy(results, project):
    mirror = "<mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://packages.test/</url></mirror>"
    write(project, {"mirror.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"})
    [result] = await results("JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1 mvn -q -B -s mirror.xml a.b:c:1:d")
    assert "WebFetch(domain:packages.test)" in result


@sandboxes
async def test_with_the_home_directory_as_workspace_no_way_in_can_be_made(results, harness, tmp_path):
    harness.project = tmp_path / "home"
    await results("mkdir .ssh; echo x | tee .ssh/authorized_keys .bash_aliases .zlogin notes")
    assert sorted(path.name for path in harness.project.iterdir()) == [".gitconfig", "notes"]


@pytest.mark.parametrize("sandbox", SANDBOXES[1:])
async def test_a_refused_connection_is_not_taken_for_a_write(results, tmp_path):
    line = f"Failed to establish a new connection: [Errno 13] Permission denied: {tmp_path}/simple/tiny"
    [result] = await results(f"echo '{line}'; false")
    assert "blocks writing" not in result
