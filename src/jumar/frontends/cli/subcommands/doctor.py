"""`jumar doctor`."""

import asyncio
import sys

from jumar.frontends.shared.console import Console
from jumar.integrations.doctor import examine
from jumar.options.config import SessionConfig

_STYLES = {"ok": "", "note": "dim", "fault": "red"}


def print_findings(options: SessionConfig) -> int:
    findings, console = asyncio.run(examine(options)), Console(sys.stdout)
    for finding in findings:
        console.line(f"{finding.topic:<9}{finding.level:<6}{finding.text}", _STYLES[finding.level])
    return int(any(finding.level == "fault" for finding in findings))
