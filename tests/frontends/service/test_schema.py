import os
from itertools import repeat

import hypothesis
import schemathesis
from hypothesis import strategies
from schemathesis import checks

from jumar.testing import call
from support.runs import write
from support.service import TOKEN


def test_schemathesis_finds_no_server_error_and_no_untyped_response(serving, project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # both libraries keep caches in the current directory
    write(project, {"ended/file": "", "paused/file": "", "free/file": ""})
    steps = [call("Write", file_path="a.txt", content="one\n"), "Done."]

    def script(request):
        return steps[len(request.messages) > 1]

    with serving(repeat(script), {"sandbox": "none", "memory": False}, requests_per_minute=10**6) as client:
        ended = client.wait(client.start(prompt="Write it.", workspace="ended"))
        paused = client.wait(client.start(prompt="Write it.", workspace="paused", review=True))
        schema = schemathesis.openapi.from_dict(client.ok("GET", "/openapi.json"))
        wanted = [
            checks.not_a_server_error,
            checks.status_code_conformance,
            checks.content_type_conformance,
            checks.response_schema_conformance,
        ]
        seen = set()
        operations = [found.ok() for found in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda operation: operation.method):
            cases = strategies.one_of(
                operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
            )

            @hypothesis.seed(10)
            @hypothesis.settings(
                max_examples=int(os.environ.get("FUZZ_EXAMPLES", 4)),
                database=None,
                deadline=None,
                phases=[hypothesis.Phase.generate],
                suppress_health_check=list(hypothesis.HealthCheck),
            )
            @hypothesis.given(cases, strategies.sampled_from([ended, paused, None]))
            def check(case, run):
                # Made-up ids and directories alone would never get past the first refusal.
                if run and "id" in (case.path_parameters or {}):
                    case.path_parameters["id"] = run["id"]
                if run is ended and isinstance(case.body, dict) and case.path == "/v1/runs":
                    case.body |= {"workspace": "free", "prompt": "Write it."}
                response = case.call(base_url=client.url, headers={"Authorization": f"Bearer {TOKEN}"})
                case.validate_response(response, checks=wanted)
                seen.add(response.status_code)

            check()
        assert {200, 201, 202, 404, 409, 422} <= seen
        assert not [warning for warning in client.warnings if "Unexpected" in warning]
