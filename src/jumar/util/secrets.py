"""Finds and redacts secrets in text, by their format and by the values of secret environment variables."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

REDACTED = "[redacted]"

_MIN_SECRET_LENGTH = 8
_SECRET_VARIABLE = (
    r"(?i)(?:^|_)(?:(?:API|ACCESS|PRIVATE)?KEY|TOKEN|SECRET|(?:PG)?PASSW(?:OR)?D|PASS(?:PHRASE)?|PAT|AUTH"
    r"|CREDENTIALS?)(?:_\d+)?$|(?:^|_)(?:SECRET|PASSWORD)_(?!.*(?:NAME|FILE|PATH|DIR|ID|URL)$)|._PWD$"
)
# Every repeat is bounded or begins at a fixed prefix, so that the time is linear in the text.
_FORMATS = {
    "a private key": r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]+-----|\Z)",
    "an API key": (
        r"(?<![\w-])(?:sk-(?=[\w-]{0,200}[\dA-Z])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{20,}"
        r"|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z\d]{16}|AIza[\w-]{30,}"
        r"|(?:hf|npm|e2b|gsk)_[A-Za-z\d]{30,}|pypi-[\w-]{50,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
    ),
    "a password in an address": r"://[^\s:/@]{0,100}:(?![$<{*\[])([^\s/@]{1,200})@",
    "an authorization header": r"(?i:\bbearer|authorization\W{1,6}basic) +(?=\S{0,80}[\d=])([\w.+/=~-]{12,})",
}
_LABELLED = (
    r"(?i)(?:(passw(?:or)?d|passphrase|mot de passe|密码|口令)|secret(?:[_ -]?(?:access_)?key)?"
    r"|token|(?:api|access|private)[_ -]?key|jeton|clé(?: d'api| api)?|密钥|令牌)"
    r"(?:\\?[\"'])?( {0,3}[=:：] {0,3}| is | est | ?[是为] ?| )(?:\\?[\"'`])?"
    r"([!#-&(-+\--:=-\[\]-_a-~]{4,200})"
)
_PLACEHOLDER = (
    r"[$<{\[*%/~=-]|\.{1,3}/|[A-Z][A-Z\d]*(?:_[A-Z\d]+)+$|[\w.]+[(\[]|[A-Za-z_]+(?:[./][A-Za-z_]+)+$"
)


class SecretMatch(Struct, frozen=True):
    """The position of a secret in a text."""

    description: str
    """Describes the secret without revealing it."""
    start: int
    end: int


class SecretScanner:
    """Finds secrets in text, including the values of the secret variables in `environ`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values = {
            value.strip(): name
            for name, value in environ.items()
            if len(value.strip()) >= _MIN_SECRET_LENGTH
            and re.search(_SECRET_VARIABLE, name)
            and not re.fullmatch(r"~?(?:/[\w.-]+){2,}", value)  # the path of a secret, not a secret
        }

    def find(self, text: str) -> list[SecretMatch]:
        """Return the secrets in the order they occur. They may overlap."""
        found = []
        for value, name in self._values.items():
            for match in re.finditer(re.escape(value), text):
                found.append(SecretMatch(f"the value of {name}", *match.span()))
        for what, pattern in _FORMATS.items():
            for match in re.finditer(pattern, text, re.ASCII):
                found.append(SecretMatch(what, *match.span(match.lastindex or 0)))
        found += _find_by_label(text)
        return sorted(found, key=lambda secret: secret.start)

    def redact(self, text: str) -> str:
        pieces = []
        done = 0
        for secret in self.find(text):
            if secret.start >= done:
                pieces += [text[done : secret.start], REDACTED]
            done = max(done, secret.end)
        return "".join([*pieces, text[done:]])


def _find_by_label(text: str) -> Iterator[SecretMatch]:
    """Match `password: hunter2`, but not `password: $DB_PASSWORD` or `the token is stale`."""
    for match in re.finditer(_LABELLED, text):
        password, separator = match[1], match[2]
        value = match[3].rstrip(".:)]}")
        if re.match(_PLACEHOLDER, value):
            continue
        mixed = bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))
        if password and separator != " ":
            looks_secret = "=" in separator or bool(re.search(r"[\d!#%&*+@^]", value))
        else:
            looks_secret = mixed and len(value) >= (8 if password else 12)
        if looks_secret and value:
            start = match.start(3)
            yield SecretMatch("a password" if password else "a key", start, start + len(value))
