"""The token that every request needs."""

import secrets
from pathlib import Path

from jumar.config.state_directory import make_private
from jumar.util.encoding import decode
from jumar.util.errors import UsageError

TOKEN_VARIABLE = "JUMAR_SERVE_TOKEN"
_MIN_LENGTH = 16


def load_or_create_token(given: str, state: Path) -> tuple[str, str]:
    """Return the token and where it comes from.

    With none given, it is created in the state directory, which no sandboxed command can read.
    """
    token, source = given.strip(), TOKEN_VARIABLE
    if not token:
        file = make_private(state, "service") / "token"
        source = str(file)
        try:
            file.touch(0o600)
            token = decode(file.read_bytes()).strip()
            if not token:
                token = secrets.token_urlsafe(32)
                file.write_text(f"{token}\n")
        except OSError as error:
            raise UsageError(f"{file} cannot be used: {error.strerror}. Set {TOKEN_VARIABLE}.") from None
    if len(token) < _MIN_LENGTH or not all("!" <= character <= "~" for character in token):
        raise UsageError(f"The token in {source} needs {_MIN_LENGTH} or more ASCII characters and no space.")
    return token, source
