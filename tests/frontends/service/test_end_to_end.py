from support.model_server import ModelServer, call
from support.runs import UNITTEST, copy_example
from support.service import Inbox, as_process

OVERDRAFT = call(
    "Edit",
    file_path="account.py",
    old_string="        self.balance -= amount",
    new_string='        if amount > self.balance:\n            raise ValueError("no")\n'
    "        self.balance -= amount",
)
TRANSFER = call(
    "Edit", file_path="account.py", old_string="self.deposit(amount)", new_string="other.deposit(amount)"
)
WORDING = call("Edit", file_path="account.py", old_string='"no"', new_string='"insufficient funds"')


def test_a_review_outlives_a_kill_and_ends_verified(harness, project):
    copy_example("bank_account", project)
    read = call("Read", file_path="account.py")
    steps = [read, OVERDRAFT, TRANSFER, "Fixed both.", read, WORDING, "Reworded."]
    with ModelServer(steps) as model, Inbox() as inbox:
        flags = ["--model", model.model("anthropic"), "--check", UNITTEST, "--webhook", inbox.url]
        start = {"json": {"prompt": "Fix the account.", "fix": True, "review": True}}
        start["headers"] = {"Idempotency-Key": "first"}
        with as_process(harness, *flags, env=model.env("anthropic")) as client:
            run = client.ok("POST", "/runs", **start)
            first = inbox.next()
            seen = client.events(run)
            client.process.kill()
        assert (first["type"], first["data"]["run_id"]) == ("approval.review", run["id"])
        assert "+        other.deposit(amount)" in first["data"]["question"]["diff"]

        with as_process(harness, *flags, env=model.env("anthropic")) as client:
            again = client.post("/runs", **start)
            assert (again.status_code, again.json()["id"], again.json()["status"]) == (
                200,
                run["id"],
                "paused",
            )
            client.answer(run | first["data"], "revise", "Say insufficient funds.")
            second = inbox.next()
            assert "insufficient funds" in second["data"]["question"]["diff"]
            stale = f"/runs/{run['id']}/questions/{first['data']['question']['id']}/answer"
            assert client.post(stale, json={"decision": "approve"}).status_code == 409
            client.answer(run | second["data"], "approve")
            end = inbox.next()
            report = client.view(run)["report"]
            rest = [id for id, *_ in client.frames(run, headers={"Last-Event-ID": str(len(seen))}) if id]
            (change,) = client.ok("GET", f"/runs/{run['id']}/diff")["files"]
        assert client.process.returncode == 0

    assert (end["type"], end["data"]["reason"], end["data"]["verdict"]) == ("run.ended", "done", "verified")
    assert len(inbox.messages) == 3
    assert (report["verdict"], len(report["judgement"]["fixed"])) == ("verified", 3)
    assert [event["id"] for event in seen] + rest == list(range(1, rest[-1] + 1))
    assert change["path"] == "account.py" and "insufficient funds" in change["diff"]
    assert str(model.requests[-1]).count("Say insufficient funds.") == 1
