from support.model_server import ModelServer, call
from support.service import SECRET


def test_a_headless_run_sends_its_question_and_its_end(harness, project, inbox):
    with ModelServer([call("Write", file_path="a.txt", content="one\n"), "Done."]) as server:
        hook, env = ["--webhook", inbox.url], {"JUMAR_WEBHOOK_SECRET": SECRET}
        flags = ["--permission-mode", "default", *hook]
        assert harness.json("-p", "Write it.", *flags, server=server, env=env)[0] == 3
        asked = inbox.next()
        assert asked["type"] == "approval.tool" and not (project / "a.txt").exists()
        assert (
            harness.json("answer", asked["data"]["run_id"], "approve", *hook, server=server, env=env)[0] == 0
        )
    assert inbox.next()["data"]["changed_files"] == ["a.txt"]
