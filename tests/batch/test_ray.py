import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

APART = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
APART += ["--map-root-user"] * bool(os.geteuid())


def lose_a_node(directory, count):
    apart = subprocess.run([*APART, "true"], capture_output=True).returncode == 0
    script = [
        sys.executable,
        "-P",
        str(Path(__file__).with_name("ray_scenario.py")),
        str(directory),
        str(count),
    ]
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "PYTHONPATH": str(Path(__file__).parents[1])}
    found = json.loads(subprocess.check_output([*APART, *script, "apart"] if apart else script, env=env))
    print(found)
    assert found["results"] == count and found["announced_once"] and found["equal_to_local"]
    assert found["verified"] == count - count // 5
    assert found["retried"] == 1
    assert found["files_with_a_key"] == []
    assert not apart or found["listening"] == ["127.0.0.1"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.extended
def test_a_killed_nodes_task_is_run_again(tmp_path):
    lose_a_node(tmp_path, 2)


@pytest.mark.slow
def test_many_tasks_outlast_a_killed_node(tmp_path):
    lose_a_node(tmp_path, int(os.environ.get("TASKS", 200)))


def test_a_wrong_address_is_refused_at_once():
    from jumar.batch.ray_engine import connect
    from jumar.options.config import SessionConfig
    from jumar.util.errors import UsageError

    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        for address, message in (
            ("head", "takes HOST:PORT"),
            (f"127.0.0.1:{ours.getsockname()[1]}", "No Ray"),
        ):
            with pytest.raises(UsageError, match=message), connect(address, SessionConfig()):
                pass
