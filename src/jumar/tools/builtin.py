"""The tools that an agent has by default. Their order is part of the cached prompt."""

from collections.abc import Mapping

from jumar.core.protocols.tool import Tool
from jumar.tools.bash import Bash
from jumar.tools.edit import Edit
from jumar.tools.give_up import GiveUp
from jumar.tools.glob import Glob
from jumar.tools.grep import Grep
from jumar.tools.jobs import Jobs, TaskOutput, TaskStop
from jumar.tools.read import Read
from jumar.tools.seen import SeenFiles
from jumar.tools.web_fetch import WebFetch
from jumar.tools.write import Write
from jumar.util.network import HostGate


def builtin_tools(
    bash: Bash, jobs: Jobs, seen: SeenFiles, hosts: HostGate, environ: Mapping[str, str]
) -> list[Tool]:
    files: list[Tool] = [Read(seen), Edit(seen), Write(seen), Grep(), Glob()]
    return [*files, bash, TaskOutput(jobs), TaskStop(jobs), WebFetch(hosts, environ), GiveUp()]
