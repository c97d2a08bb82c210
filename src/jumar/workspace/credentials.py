"""The usual places of credentials, which no command or file tool reads."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_IN_HOME = """
    .ssh .gnupg .netrc .git-credentials .config/git/credentials .config/gh .config/glab-cli .password-store
    .aws .azure .config/gcloud .kube .docker .config/containers/auth.json .config/rclone .config/op
    .vault-token .terraform.d/credentials.tfrc.json .pgpass .my.cnf .local/share/keyrings Library/Keychains
    .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .m2/settings-security.xml .gradle/gradle.properties .config/pypoetry/auth.toml
    .cache/huggingface/token .cache/huggingface/stored_tokens .e2b
    .claude/.credentials.json .claude/settings.json .claude/projects .claude.json .codex .gemini
    .mozilla .config/google-chrome .config/chromium .config/BraveSoftware Library/Cookies
    .bash_history .zsh_history .local/share/fish/fish_history .python_history .psql_history
"""
_ON_THE_SYSTEM = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets")
SHELL_START_FILES = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshenv", ".zprofile", ".zshrc"),
    ".config/fish/config.fish",
)
_SETS_A_KEY = re.compile(rb"(API_?KEY|_TOKEN|_SECRET\w*)[= ]")
# Yarn stops at one of these that it cannot read, so they are hidden only if they may hold a credential.
_REGISTRY_SETTINGS = (".npmrc", ".yarnrc.yml")
_NAMES_A_LOGIN_OR_SERVER = re.compile(rb"(?i)auth|token|pass|secret|key|otp|//|@|\0")


def credential_paths(home: Path, environ: Mapping[str, str]) -> set[Path]:
    """Those that exist, by their real names."""
    names = [os.path.join(home, name) for name in _IN_HOME.split()] + list(_ON_THE_SYSTEM)
    names += [str(home / name) for name in SHELL_START_FILES if _holds(home / name, _SETS_A_KEY)]
    names += [
        str(home / name) for name in _REGISTRY_SETTINGS if _holds(home / name, _NAMES_A_LOGIN_OR_SERVER)
    ]
    for variable in (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AWS_SHARED_CREDENTIALS_FILE",
        "KUBECONFIG",
        "GNUPGHOME",
    ):
        names += environ.get(variable, "").split(os.pathsep)
    found = {Path(os.path.realpath(name)) for name in names if os.path.isabs(name) and os.path.exists(name)}
    return {path for path in found if path.is_file() or path.is_dir()}


def _holds(path: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        return path.is_file() and bool(pattern.search(path.read_bytes()))
    except OSError:
        return False
