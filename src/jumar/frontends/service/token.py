"""The token that every request needs."""

import secrets
from pathlib import Path

from jumar.config.home import make_private
from jumar.util.encoding import decode
from jumar.util.errors import UsageError

TOKEN_VARIABLE = "JUMAR_SERVE_TOKEN"
_SHORTEST = 16


def find_token(given: str, state: Path) -> tuple[str, str]:
    """With where it is kept. Ours is among the state, which no sandboxed command can read."""
    token, source = given.strip(), TOKEN_VARIABLE
    if not token:
        source = str(file := make_private(state, "service") / "token")
        try:
            file.touch(0o600)
            if not (token := decode(file.read_bytes()).strip()):
                file.write_text(f"{(token := secrets.token_urlsafe(32))}\n")
        except OSError as error:
            raise UsageError(f"{file} cannot be used: {error.strerror}. Set {TOKEN_VARIABLE}.") from None
    if len(token) < _SHORTEST or not all("!" <= character <= "~" for character in token):
        raise UsageError(
            f"The token in {source} must be {_SHORTEST} or more ASCII characters, with no space."
        )
    return token, source
