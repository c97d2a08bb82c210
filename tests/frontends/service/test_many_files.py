import os
import resource

import pytest

from jumar.testing import call
from support.runs import BACKENDS


@pytest.mark.parametrize("sandbox", BACKENDS)
async def test_commands_run_in_a_process_with_over_a_thousand_open_files(harness, sandbox):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and hard < 2048:
        pytest.skip("this machine allows too few open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    files = [os.open(os.devnull, os.O_RDONLY) for _ in range(1024)]
    try:
        run = await harness.run([call("Bash", command="echo here"), "Done."])
    finally:
        for file in files:
            os.close(file)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert "here" in run.results[0]
