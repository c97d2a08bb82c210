"""A request may ask for stricter judging than the operator's, never for looser."""

import pytest

from jumar.testing import call


def test_a_run_below_the_required_level_is_not_done_and_shows_its_evidence(serving):
    with serving([call("Write", file_path="a.py", content="a = 1\n"), "Done."], {"check": "true"}) as client:
        run = client.wait(client.start(prompt="Go.", require="covered"))
    assert (run["verdict"], run["reason"], run["evidence_level"]) == ("verified", "unverified", "unknown")
    assert run["report"]["evidence"]["untested"] == []


@pytest.mark.parametrize(
    ("operator", "requests", "status"),
    [
        (
            {"check": "true", "require": "proven", "evidence_seconds": 5},
            [
                *({name: True} for name in ("allow_known_failures", "allow_test_changes", "auto_check")),
                *({"target": ["a"]}, {"require": "covered"}, {"evidence_seconds": 6}),
            ],
            403,
        ),
        ({"allow_known_failures": True}, [{"require": "proven"}, {"target": ["a"]}], 422),
    ],
)
def test_what_a_request_may_not_ask(serving, operator, requests, status):
    with serving([], operator) as client:
        for fields in requests:
            assert client.post("/runs", json={"prompt": "Go.", **fields}).status_code == status, fields
