"""A session's place in the stores: which one it is, the options that it goes on with, and its journal."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from jumar.bootstrap.sandbox_config import existing_folder
from jumar.checkpoints.stores import Stored, Stores
from jumar.checkpoints.stores.journal import OpenJournal
from jumar.checkpoints.stores.store import unwritable
from jumar.config.home import state_folder, user_home
from jumar.config.mcp.discovery import given_text
from jumar.core.events import Configured, Event, SessionStarted, TurnStarted
from jumar.core.journal_queries import latest
from jumar.core.log import EventLog
from jumar.core.types.progress import WarningMessage
from jumar.options.config import PERSISTED, PRIVILEGED, SessionConfig, is_unset
from jumar.util.errors import JournalError, UsageError
from jumar.util.files import write_private
from jumar.util.text import replace_surrogates

IMPORTED = "imported"
"""A file in the session's folder. Once the session has gone on here, it counts the imported events."""
_SETTINGS = "settings.json"
"""`--settings` may hold keys, so it is kept beside the journal and is no part of an export."""
_SERVERS = "mcp.json"
"""And so is `--mcp-config`."""


def require_checkpoint(events: Sequence[Event], checkpoint: int) -> None:
    if not 0 < checkpoint <= len(events):
        raise UsageError(f"This session has no checkpoint {checkpoint}. `jumar rewind` lists them.")


def on_disk(folder: str) -> Path:
    """A journal holds text, so bytes of a folder's name that are not UTF-8 have to be looked up."""
    found = Path()
    for name in Path(folder.replace("\0", "\ufffd")).parts:
        if "\ufffd" in name and not os.path.lexists(found / name):
            with contextlib.suppress(OSError, ValueError):  # none is like it, or several are
                (name,) = (real for real in os.listdir(found) if replace_surrogates(real) == name)
        found /= name
    return found


def worked_nearby(stores: Stores, folder: Path) -> str:
    """A sentence for someone who is a little above or below the folder that they mean."""
    for stored in stores.sessions():
        other = Path(stored.workspace)
        if other != folder and (other.is_relative_to(folder) or folder.is_relative_to(other)):
            return f" The session {stored.id[:8]} worked in {other}: go there, or give its id."
    return ""


def stored_options(
    started: SessionStarted, events: Sequence[Event], *, from_start: bool = True
) -> dict[str, Any]:
    """The options that a process started with, and those that were changed afterwards."""
    stored = dict(started.options) if from_start else {}
    for event in events[started.id :]:
        if isinstance(event, Configured):
            stored |= event.options
    return stored


def _random_uuid() -> str:
    """The `uuid` module takes 3 ms to import."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


class SessionStorage:
    def __init__(self, options: SessionConfig) -> None:
        self.state = state_folder(options.variables)
        self.environ = options.variables
        self.stores = Stores(self.state)
        self._passed_over: list[str] = []
        self.source = self._find_source(options)
        if self.source and not options.fork:
            if options.session_id:
                raise UsageError("--session-id names a new session. To resume under it, add --fork-session.")
            self.id = self.source.id
        else:
            self.id = self._new_id(options.session_id)
        self.store = (None if self.source and not options.fork else options.store) or (
            self.source.store if self.source else None
        )
        """None until the settings have had their say."""
        self.mcp_config: list[str] = []
        """The texts as they were when given, since the agent may edit a file."""
        self._journal: OpenJournal | None = None
        self._persists = options.persist
        self._resume_at = options.resume_at
        self._held: list[Event] = []
        self._log: EventLog | None = None

    @property
    def folder(self) -> Path:
        return self.stores.folder(self.id)

    @property
    def path(self) -> Path:
        """The journal's file, or the database that holds it."""
        return (
            self.stores.path(self.id)
            if self._journal
            else self.state / "sessions" / self.id / "journal.jsonl"
        )

    @property
    def imported(self) -> int:
        """How many of the first events came in an import, and so are a stranger's word."""
        try:
            return int((self.folder / IMPORTED).read_bytes())
        except FileNotFoundError:
            return 0
        except (OSError, ValueError):
            return len(self.open().events)

    def open(self) -> EventLog:
        if self._log is None:
            events: list[Event] = []
            if self.source and self.source.id == self.id:
                self._journal, events = self.stores.open(self.id)
            elif self.source:
                events = self.stores.read(self.source.id)
                if self._resume_at is not None:
                    require_checkpoint(events, self._resume_at)  # or a useless fork would stay
                self._fork(self.source, events)
            self._log = EventLog(self, events)
        return self._log

    def append(self, event: Event) -> None:
        """A new session is stored with its first prompt or not at all, so each stored one can go on."""
        if self._journal:
            self._journal.append(event)
            return
        msgspec.json.encode(event)  # what cannot be stored must fail now
        if isinstance(event, TurnStarted) and self._persists:
            started = latest(self._held, SessionStarted)
            assert started
            self._create(started.workspace, [*self._held, event])
        elif self._persists:
            self._held.append(event)

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        elif self._log and not self.stores.has(self.id):
            shutil.rmtree(self.folder, ignore_errors=True)

    def discard(self) -> None:
        """For a fork that is not wanted after all."""
        if self._journal:
            self._journal.close()
            self._journal = None
            self.stores.delete(self.id)

    def carry(self, given: SessionConfig) -> SessionConfig:
        """The stored options, under those that were given."""
        log = self.open()
        for fault in self._passed_over:
            log.show(WarningMessage(f"--continue passed over a session. {fault}"))
        if (started := latest(log.events, SessionStarted)) is None:
            return given
        stored = stored_options(started, log.events, from_start=given.role is None)
        own = on_disk(started.workspace)
        if started.id <= self.imported:
            if dropped := [name for name in PRIVILEGED if stored.pop(name, None)]:
                log.show(
                    WarningMessage(
                        f"An imported session does not bring its {', '.join(dropped)}. Give them again."
                    )
                )
        elif os.path.isdir(own):
            stored["workspace"] = own
        stored.pop("mcp_config", None)  # it names programs to run, so a journal has no say in it
        for name, file in (("settings", _SETTINGS), ("mcp_config", _SERVERS)) if given.role is None else ():
            with contextlib.suppress(OSError, msgspec.DecodeError):
                stored[name] = msgspec.json.decode((self.folder / file).read_bytes(), type=list[str])
        usual = SessionConfig()
        if Path(given.workspace) == Path(usual.workspace):
            given = msgspec.structs.replace(given, workspace=usual.workspace)
        taken = {
            name: value
            for name, value in stored.items()
            if name in (*PERSISTED, "workspace", "settings", "mcp_config")
            and is_unset(getattr(given, name), getattr(usual, name))
        }
        denied = [*stored.get("disallowed_tools", ()), *given.disallowed_tools]
        options = msgspec.structs.replace(given, **taken | {"disallowed_tools": list(dict.fromkeys(denied))})
        if (root := existing_folder(options.workspace, "The workspace")) != own:
            log.show(WarningMessage(f"This session worked in {started.workspace}, and goes on in {root}."))
        return options

    def keep(self, options: SessionConfig) -> None:
        """Called once the session has opened with these."""
        if count := self.imported:
            self._write(IMPORTED, b"%d" % count)
        if self._journal:
            root = existing_folder(options.workspace, "The workspace")
            self.stores.move(self.id, self._journal, str(root))
        if options.settings:
            texts = [os.path.abspath(text) if os.path.isfile(text) else text for text in options.settings]
            self._write(_SETTINGS, msgspec.json.encode(texts))
        if options.mcp_config:
            root, home = existing_folder(options.workspace, "The workspace"), user_home(self.environ)
            self.mcp_config = [given_text(value, root, home)[0] for value in options.mcp_config]
            self._write(_SERVERS, msgspec.json.encode(self.mcp_config))

    def outputs(self) -> list[Path]:
        """Where the saved output that its conversation names lies: its own first, then its originals'."""
        ids = [e.session_id for e in self.open().events if isinstance(e, SessionStarted)]
        known = [name for name in ids if name != self.id and self.stores.has(name)]
        return [self.stores.folder(name) / "output" for name in dict.fromkeys([self.id, *known])]

    def _fork(self, source: Stored, events: Sequence[Event]) -> None:
        try:
            for name in (IMPORTED, _SETTINGS, _SERVERS):
                with contextlib.suppress(FileNotFoundError):
                    self._write(name, (self.stores.folder(source.id) / name).read_bytes())
            self._create(source.workspace, events)
        except JournalError:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise

    def _write(self, name: str, data: bytes) -> None:
        try:
            write_private(self.folder / name, data)
        except OSError as error:
            raise unwritable(self.folder, error.strerror) from None

    def _create(self, workspace: str, events: Sequence[Event]) -> None:
        if self._persists:
            self._journal = self.stores.create(self.store or "json", self.id, workspace, events)

    def _find_source(self, options: SessionConfig) -> Stored | None:
        if options.resume is not None:
            return self.stores.find(options.resume.strip())
        if options.continue_latest:
            root = existing_folder(options.workspace, "The workspace")
            if not (sessions := self.stores.sessions(str(root), self._passed_over.append)):
                hint = worked_nearby(self.stores, root) or " Start one without --continue."
                raise UsageError(f"No session has worked in {root}.{hint}")
            return sessions[0]
        if options.fork or options.resume_at is not None:
            raise UsageError("Name the session to start from, with --resume ID or --continue.")
        return None

    def _new_id(self, wanted: str | None) -> str:
        if wanted is None:
            return _random_uuid()
        import uuid

        try:
            name = str(uuid.UUID(wanted.strip()))
        except ValueError:
            raise UsageError(
                f"--session-id takes a UUID, such as {_random_uuid()}, not {wanted!r}."
            ) from None
        if self.stores.has(name):
            raise UsageError(f"The session {name} exists. Go on with it by --resume, or choose another id.")
        return name
