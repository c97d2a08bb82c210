"""Tells snapshots which files the sandbox policy hides."""

import os
from pathlib import Path

from jumar.bootstrap.sandbox_config import SandboxConfig, resolve_sandbox_config
from jumar.bootstrap.trust import load_settings
from jumar.checkpoints.files.hidden import HiddenRules
from jumar.config.state_directory import state_dir
from jumar.options.config import SessionConfig
from jumar.util.patterns import PathPatterns
from jumar.workspace.policy import PathAccess


def hidden_rules(config: SandboxConfig) -> HiddenRules:
    """Return the credentials and the `Read` deny rules that are in force now."""
    policy, denied = config.policy, config.rules.unreadable
    paths = {path for path, access in policy.rules.items() if access is PathAccess.HIDDEN}
    tracked = tuple(os.path.join(directory, "") for directory in (policy.root, *config.directories))
    paths.update(path for path in policy.credentials if str(path).startswith(tracked))
    rules = [(str(path), "") for path in sorted(paths | denied.literal_paths)]
    for base, patterns in denied.patterns_by_base.items():
        rules += [(str(base), glob) for glob in patterns.globs]
    return tuple(rules)


def load_hidden_rules(options: SessionConfig, root: Path) -> HiddenRules:
    """Return the rules that a session with these options would have."""
    settings = load_settings(options, root, state_dir(options.variables), lambda _: None).settings()
    return hidden_rules(resolve_sandbox_config(options, settings, root, PathPatterns(), lambda _: None))
