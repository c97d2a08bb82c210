"""Runs jumar with only one part of guided repair: `part.py search fix ...` or `part.py model fix ...`."""

import sys
from unittest.mock import AsyncMock, patch

from jumar.core.budget import LimitReached, MeteredModel, StopResult
from jumar.frontends.cli.main import main
from jumar.verify.repair import proposals, schedule

SEARCH_ALONE_SECONDS = 60


async def refuse(model: MeteredModel, _request: object) -> None:
    raise LimitReached(StopResult("max_turns", "The search alone found no repair."), model.budget)


if __name__ == "__main__":
    if sys.argv.pop(1) == "search":
        patch.multiple(proposals, MAX_REQUESTS=0).start()
        patch.multiple(schedule, FIRST_SEARCH_SECONDS=SEARCH_ALONE_SECONDS).start()
        patch.multiple(MeteredModel, ask=refuse, likelihoods=AsyncMock(return_value=None)).start()
    else:
        patch.multiple(schedule, FIRST_SEARCH_SECONDS=0, SEARCH_SHARE=0).start()
    sys.exit(main())
