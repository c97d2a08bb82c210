"""What `jumar doctor` says of the state directory."""

import os
import resource
from random import Random

import pytest

from jumar.integrations import state_check
from jumar.integrations.doctor import diagnose
from jumar.storage.history import snapshot_store
from support.history import bash
from support.ordinary_user import without_root_powers
from support.runs import write


@pytest.mark.parametrize("sandbox", ["none"])
async def test_doctor_names_each_problem_of_the_state_with_its_fix(harness, project, tmp_path, monkeypatch):
    async def report(level):
        found = await diagnose(harness.options("anthropic/claude-sonnet-4-6"))
        return "\n".join(line.text for line in found if (line.topic, line.level) == ("State", level))

    state = tmp_path / "state"
    write(project, {str(n): Random(n).randbytes(220_000) for n in range(10)})
    await harness.run([bash("touch new"), "Done."], store="sqlite")
    assert "snapshots 2." in await report("ok") and not await report("fault")

    store, sessions = snapshot_store(state, project), state / "sessions.db"
    for path in (state, state / "snapshots", store):
        mode = path.stat().st_mode
        path.chmod(0o500)
        with without_root_powers():
            assert f"{path} cannot be written" in await report("fault")
        path.chmod(mode)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # writes fail as on a full disk
    try:
        full = await report("fault")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Free some space" in full

    with store.open("r+b") as file:
        file.seek(500_000)
        file.write(b"\xff" * 500_000)
    os.truncate(sessions, 5000)
    for limit in (state_check._MAX_FULL_CHECK_BYTES, 0):  # a large store is only sampled
        monkeypatch.setattr(state_check, "_MAX_FULL_CHECK_BYTES", limit)
        about_sessions, about_store = (await report("fault")).splitlines()
        assert f"{sessions} is damaged" in about_sessions and "backup" in about_sessions
        assert f"{store} is damaged" in about_store and "Delete that file" in about_store
