"""Finding the hooks that an event concerns, running them side by side, and recording what they say."""

import asyncio
import os
import time
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jumar.agent.hooks.replies import HookFailed, Reply
from jumar.agent.hooks.runner import Runner
from jumar.agent.runner import AgentRunner
from jumar.config.home import make_private, user_home
from jumar.config.hooks import HookHandler, from_callbacks
from jumar.config.script_fingerprint import ScriptFingerprint
from jumar.config.trusted_scripts import trust_scripts
from jumar.core.events import HookRan, Reminded
from jumar.core.protocols.approval import Question
from jumar.core.types.hooks import MATCHED_FIELD
from jumar.core.types.progress import WarningMessage, Working
from jumar.core.types.rules import RuleEntry
from jumar.permissions.command_rules import guarding_rule, possible_rule
from jumar.permissions.rules import EDITORS, READERS, Rules
from jumar.permissions.shell.paths import PathResolver
from jumar.util.text import join_truncated, printable, shorten
from jumar.workspace.environment import without_provider_keys

_OLD_NAMES = {"Agent": "Task", "TaskOutput": "BashOutput", "TaskStop": "KillShell"}
_CLOSING_SECONDS = 2


class Dispatcher:
    def __init__(self, main: AgentRunner) -> None:
        parts, root = main.parts, main.site.root
        self.main = main

        def warn(text: str) -> None:
            main.log.show(WarningMessage(text))

        handlers = [*parts.settings.hooks, *from_callbacks(parts.options.hooks or {}, warn)]
        self._handlers: dict[str, list[HookHandler]] = {}
        for handler in handlers:
            self._handlers.setdefault(handler.event, []).append(handler)

        home, environ = user_home(parts.options.variables).resolve(), _environment(main)
        self.folder = make_private(parts.record.folder, "hooks")
        self._runner = Runner(root, environ, self.folder)
        self._filters = {
            one: Rules(
                [RuleEntry("deny", one.action.only_if, one.source, root)], root=root, home=home, warn=warn
            )
            for one in handlers
            if one.action.only_if
        }
        if parts.options.trust:
            trust_scripts(parts.record.state, root)
        self._seals = {
            one: ScriptFingerprint(
                [one.action.command, *(one.action.args or ())],
                root,
                main.site.confinement.folders,
                environ,
                home,
                parts.record.state,
                of_project=one.of_project,
            )
            for one in handlers
            if one.action.type == "command"
        }
        self._spent: set[HookHandler] = set()
        self._background: set[asyncio.Task[Any]] = set()

    def has(self, event: str) -> bool:
        return event in self._handlers

    def untrusted(self) -> list[str]:
        return [handler.label for handler, seal in self._seals.items() if seal.broken_by()]

    async def vet(self) -> None:
        """Ask once about the scripts that have changed since an earlier session."""
        shown = {handler: seal.read() for handler, seal in self._seals.items()}
        changed = {one: files for one, now in shown.items() if (files := self._seals[one].broken_by(now))}
        lines = [
            f"{one.event} hook: {one.label}\nscript {printable(join_truncated(files))} (new or changed)"
            for one, files in changed.items()
        ]
        reason = "A hook's files are not as you last trusted them, and it would run outside the sandbox."
        if (
            lines
            and (await self.main.parts.approvals.ask(Question("trust", "\n".join(lines), reason))).approved
        ):
            for handler in changed:
                self._seals[handler].accept(shown[handler])

    async def fire(
        self, member: AgentRunner, event: str, fields: Mapping[str, Any], env: Mapping[str, str] = {}
    ) -> list[Reply]:
        """In the order of the settings, highest scope first."""
        due: dict[object, HookHandler] = {}
        for handler in self._handlers.get(event, ()):
            if handler not in self._spent and self._concerns(handler, member, fields):
                due.setdefault(handler if handler.callback else repr(handler.action), handler)
        if not due:
            return []
        parts = member.parts
        given = {
            "session_id": parts.record.id,
            "transcript_path": str(parts.record.path),
            "cwd": str(member.bash.cwd or member.site.root),
            "permission_mode": parts.mode,
            "hook_event_name": event,
            **({"agent_id": member.log.agent, "agent_type": member.definition.name} if member.caller else {}),
            **fields,
        }
        awaited = []
        for handler in due.values():
            if handler.action.once:
                self._spent.add(handler)
            if handler.action.background and not handler.obstacle:
                self.in_background(self._run_unawaited(handler, member, given, env))
            else:
                awaited.append(self._run(handler, member, given, env))
        return list(await asyncio.gather(*awaited))

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    async def aclose(self) -> None:
        try:
            if self._background:
                await asyncio.wait(self._background, timeout=_CLOSING_SECONDS)
        finally:
            late = [task for task in self._background if task.cancel()]
            await asyncio.gather(*late, return_exceptions=True)
            await self._runner.aclose()
        if late:
            self.main.log.show(WarningMessage("Hooks still ran when the session closed, and were ended."))

    async def _run(
        self, handler: HookHandler, member: AgentRunner, given: dict[str, Any], env: Mapping[str, str]
    ) -> Reply:
        log, started, failure = member.log, time.monotonic(), ""
        name = f"The {handler.event} hook `{handler.label}`"
        changed = self._seals[handler].broken_by() if handler in self._seals else []
        if handler.action.status_message:
            log.show(Working(printable(handler.action.status_message)))
        try:
            if handler.obstacle:
                raise HookFailed(f"cannot run: {handler.obstacle}")
            if changed:
                raise HookFailed(
                    f"was not run, since {join_truncated(changed)} changed, or is new, and is not trusted. "
                    "Look at the change, then undo it, or start jumar again and trust it (--trust)"
                )
            reply = await self._runner.run(handler, given, env)
        except HookFailed as error:
            failure = f"{name} {str(error).removesuffix('.')}."
            log.show(WarningMessage(printable(failure)))
            self._spent.discard(handler)
            if handler.action.on_failure == "block":
                reply = Reply(objection=failure)
            else:  # or else editing a guard's script would be a way past it
                reply = Reply(permission="ask", reason=failure) if changed else Reply()
        log.record(
            HookRan(
                handler.event,
                handler.label,
                "failed" if failure else reply.outcome,
                shorten(failure or reply.halt or reply.objection or reply.reason, 2000),
                given.get("tool_use_id", ""),
                round(time.monotonic() - started, 3),
            )
        )
        if reply.message:
            log.show(WarningMessage(f"{name}: {printable(shorten(reply.message, 10_000))}"))
        return reply

    async def _run_unawaited(
        self, handler: HookHandler, member: AgentRunner, given: dict[str, Any], env: Mapping[str, str]
    ) -> None:
        """It can decide nothing. What it says reaches the main agent with its next request."""
        reply = await self._run(handler, member, given, env)
        if text := "\n".join(filter(None, [reply.context, reply.objection])):
            self.main.notes.append(said_by_hook(self.main, handler.event, text))

    def _concerns(self, handler: HookHandler, member: AgentRunner, fields: Mapping[str, Any]) -> bool:
        if field := MATCHED_FIELD[handler.event]:
            name = fields.get(field, member.definition.name)
            old = _OLD_NAMES.get(name, name) if field == "tool_name" else name
            if not handler.matcher.search(name) and not handler.matcher.fullmatch(old):
                return False
        rules = self._filters.get(handler)
        return rules is None or _meets(rules, member, fields["tool_name"], fields["tool_input"])


def said_by_hook(member: AgentRunner, event: str, text: str) -> Reminded:
    return Reminded(f"hook:{event}", f"From the user's {event} hook:\n{member.parts.outputs.cap(text)}")


def _environment(main: AgentRunner) -> dict[str, str]:
    settings, root = main.parts.settings, str(main.site.root)
    given = without_provider_keys({"PATH": os.defpath, **main.parts.options.variables, **settings.env})
    return {
        name: value
        for name, value in given.items()
        if name not in settings.models.secret_variables
        and (name == "JUMAR_HOME" or not name.startswith(("JUMAR_", "CLAUDE_ENV_FILE")))
    } | {"CLAUDE_PROJECT_DIR": root, "PWD": root}


def _meets(rules: Rules, member: AgentRunner, tool: str, arguments: Mapping[str, Any]) -> bool:
    """A hook's `if` matches as a deny rule would, and a command that cannot be made out matches too."""
    if rules.for_call("deny", tool, arguments):
        return True
    places = PathResolver(member.site.workspace, member.site.confinement.folders, rules.root)
    if tool == "Bash" and rules.guard_commands:
        from jumar.permissions.shell.script import parse_script

        script = parse_script(str(arguments["command"]), member.bash.cwd or member.site.root, places)
        return bool(
            script.doubt or guarding_rule(rules, "deny", script, places) or possible_rule(rules, script)
        )
    if tool in (*READERS, *EDITORS):
        path = Path(arguments.get("file_path") or arguments.get("path") or member.site.root)
        spellings = places.in_rules(places.spellings(path))
        return bool(rules.for_path("deny", "Edit" if tool in EDITORS else "Read", spellings))
    if tool == "WebFetch":
        try:
            url = urlsplit(str(arguments["url"]).strip())
            return bool(
                rules.for_host("deny", url.hostname or "", url.port or (80 if url.scheme == "http" else 443))
            )
        except ValueError:
            return True
    return False
