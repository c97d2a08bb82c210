"""Opening a session's main agent in this process, and saying so in the journal."""

import shutil
from contextlib import AsyncExitStack

from msgspec.structs import replace

from jumar.agent.runner import AgentRunner
from jumar.agent.toolset import build_toolset
from jumar.bootstrap.builtin_agents import LEAD, MAIN
from jumar.bootstrap.services import SessionServices, build_services
from jumar.core.events import Reminded, SessionStarted, ToolFinished
from jumar.core.journal_queries import latest
from jumar.core.protocols.agent_definition import AgentDefinition
from jumar.core.version import __version__
from jumar.options.config import SessionConfig
from jumar.storage.session_storage import SessionStorage
from jumar.util.errors import UsageError


async def open_main(options: SessionConfig, record: SessionStorage, stack: AsyncExitStack) -> AgentRunner:
    temporary = record.folder / "temporary"
    shutil.rmtree(temporary, ignore_errors=True)  # a killed process leaves one
    stack.callback(shutil.rmtree, temporary, ignore_errors=True)
    parts = await build_services(options, record, stack)
    log, site = parts.log, parts.site
    main = AgentRunner(parts, _role(parts), log, site, None)
    stack.callback(main.close)
    info = (await main.metered()).model.info
    build_toolset(main, small=info.small)

    record.keep(options)
    earlier = latest(log.events, SessionStarted)
    carried = options.to_carry()
    if options.model is None or isinstance(options.model, str):
        carried["model"] = parts.models.main.info.name  # and not whichever key is found next time
    if parts.check and (options.fix or options.auto_check):
        carried["check"] = parts.check.command  # and not whichever the agent's new files would suggest
    log.record(
        SessionStarted(
            session_id=record.id,
            version=__version__,
            workspace=str(site.root),
            model=info.name,
            model_reason=parts.model_reason,
            sandbox=site.workspace.sandbox,
            mode=parts.mode,
            system=main.system,
            tools=main.specs,
            check=parts.check.command if parts.check else None,
            check_source=parts.check.source if parts.check else "",
            protect=tuple(options.protect),
            options=carried,
            folders=tuple(map(str, site.confinement.folders)),
            snapshot_quota_mib=parts.settings.snapshot_quota_mib,
            needs_code=bool(options.role or options.custom_tools),
        )
    )
    if earlier and any(isinstance(e, ToolFinished) and "job" in e.details for e in log.events[earlier.id :]):
        main.notes.append(Reminded("jobs", "The session was restarted, which ended its background jobs."))
    parts.mcp.start()
    return main


def _role(parts: SessionServices) -> AgentDefinition:
    options, helpers = parts.options, parts.knowledge.helpers
    if options.agent is not None and options.agent not in helpers:
        raise UsageError(f"There is no agent named {options.agent!r}. Choose one of: {', '.join(helpers)}.")
    role = options.role or (helpers[options.agent] if options.agent else LEAD if options.team else MAIN)
    return replace(role, reasoning_attempts=options.max_reasoning_attempts) if options.reasoning else role
