"""Sorting a provider's errors by what can be done about them, and saying so."""

import contextlib
import json
import math
import re
import time
from collections.abc import Mapping
from datetime import UTC
from typing import TYPE_CHECKING, Any

from jumar.models.json_parsing import load
from jumar.util.errors import ModelError, ModelFault
from jumar.util.text import printable, replace_surrogates, shorten

if TYPE_CHECKING:
    from jumar.models.endpoint import Endpoint

# Words come before the status, since providers disagree on it: an empty balance is 400, 402 or 429.
_BY_WORDS: tuple[tuple[ModelFault, str], ...] = (
    (
        "billing",
        r"insufficient_quota|billing_error|credit.balance|insufficient (balance|credits|funds)"
        r"|spend_limit_|usage_limit_exceeded|specified (workspace )?API usage limits"
        r"|credits are depleted|monthly spending cap",
    ),
    ("rate_limit", r"rate_limit"),
    (
        "overflow",
        r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum (model|prompt) length"
        r"|request_too_large|input token count.{0,40} exceeds|greater than max_model_len|>= n_ctx",
    ),
    ("auth", r"authentication_error|permission_error|invalid_api_key|api key (not valid|expired)"),
    (
        "unknown_model",
        r"model_not_found|not a valid model|(unknown|invalid) model|model \S+ (not found|does not ex)",
    ),
    ("overloaded", r"overloaded"),
)
_BY_STATUS: Mapping[int, ModelFault] = {
    401: "auth",
    402: "billing",
    403: "auth",
    404: "unknown_model",
    408: "server",
    409: "server",
    413: "overflow",
    429: "rate_limit",
    501: "bad_request",
    503: "overloaded",
    529: "overloaded",
}
_FIXES: Mapping[ModelFault, str] = {
    "auth": "Check {key}.",
    "billing": "Add credit to the account of {key} or raise its limit, or choose another model with --model.",
    "unknown_model": "Check the name given to --model, and {url} if it is set.",
    "bad_request": "Try another model with --model, and check {url} if it is set.",
    "overflow": "Shorten the input, or use a model or server with a larger context window.",
    "rate_limit": "Wait and try again, or raise the account's limits.",
    "overloaded": "Try again later, or choose another model with --model.",
    "server": "Try again later, or look at the server's log.",
    "network": "Check the connection, any proxy, and {url} if it is set.",
    "stalled": "For a slow server, raise JUMAR_FIRST_TOKEN_TIMEOUT or JUMAR_IDLE_TIMEOUT (seconds).",
    "protocol": "Check that {url}, if it is set, names a server that streams in this format.",
}
_REFUSED = r'invalid_request_error|"code": "(invalid_|data_residency|\w*image|\w*policy)'
_PASSING = ("rate_limit", "overloaded", "server", "network", "stalled", "protocol")
_WINDOW = (
    r'(?:n_ctx(?:"?: ?| \()|max_model_len=(?:max_total_tokens=)?|context limit: \d+ \+ \d+ > '
    r"|context (?:length|size|window) (?:is |of |of only |\()"
    r"|tokens > |tokens allowed \(?|maximum model length of |limit of )(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})"
)


class Failure(Exception):
    """One failed attempt. Its text is the provider's and may hold anything, the key included."""

    def __init__(
        self,
        kind: ModelFault,
        cause: str,
        *,
        details: str = "",
        retry_after: float | None = None,
        lasting: bool = False,
    ) -> None:
        super().__init__(kind)
        self.kind: ModelFault = kind
        self.cause = cause
        self.details = details
        self.retry_after = retry_after
        self.passing = kind in _PASSING and not lasting

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self.details, re.IGNORECASE) is not None

    def apart_from(self, model: str) -> "Failure":
        """A model's name may hold a word such as "vision", which says nothing of the cause."""
        details = re.sub(rf"(?<![\w-]){re.escape(model)}(?![\w-])", "", self.details)
        return Failure(self.kind, self.cause, details=details)

    @property
    def window(self) -> int | None:
        """The context window that an overflow error names."""
        found = re.search(_WINDOW, self.details) if self.kind == "overflow" else None
        window = int(found[1].replace(",", "")) if found else 0
        return window if window >= 256 else None  # less is a limit on something else

    def summary(self, endpoint: "Endpoint") -> str:
        cause = self.cause
        for secret in endpoint.secrets:
            cause = cause.replace(secret, "[key]")
        cause = printable(shorten(" ".join(replace_surrogates(cause).split()), 600))
        return f"{endpoint.address} {cause.rstrip('.')}"

    def error(self, endpoint: "Endpoint", model: str) -> ModelError:
        fix = _FIXES[self.kind].format(key=endpoint.key_setting, url=endpoint.url_setting)
        if self.kind == "bad_request" and self.mentions(r"max_?(completion_|output_?)?tokens"):
            fix = "Set JUMAR_MAX_OUTPUT_TOKENS to what the model allows."
        elif self.kind == "billing" and self.mentions("fewer max_tokens"):
            fix = f"{fix} A lower JUMAR_MAX_OUTPUT_TOKENS reserves less."
        elif self.kind == "network" and "certificate" in self.cause.lower():
            fix = "To trust a certificate authority of your own, name its file in SSL_CERT_FILE."
        elif self.kind == "network" and endpoint.provider.self_hosted:
            fix = f"Start the server, or point {endpoint.url_setting} at it."
        elif self.kind == "unknown_model" and endpoint.provider.kind == "ollama":
            fix = f"Get it with ollama pull {model}, or check the name given to --model."
        if self.retry_after and self.passing:
            fix = f"It asks for a pause of {self.retry_after:g} s. {fix}"
        message = f"{self.summary(endpoint)}. {fix}"
        return ModelError(self.kind, message, retry_after=self.retry_after, window=self.window)


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """For an error status, or a reply that is not a stream."""
    text = body.decode(errors="replace")
    try:
        data = load(text)
    except ValueError:
        data = re.sub(r"<[^<>]*>", " ", text)
    if status < 300:
        if isinstance(data, dict) and data.get("error"):
            return from_event(data)
        return Failure("protocol", f"answered with something other than a stream: {text}", lasting=True)
    said = _message(data).strip() or "no explanation"
    if status < 400:
        said = f"a redirect to {headers.get('location', 'nowhere')}, which is not followed"
    # Gemini gives the pause in the body.
    delay = re.search(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"', text)
    pause = _retry_after(headers) or (float(delay[1]) if delay else None)
    # Gemini names a short pause even when the day's quota is spent.
    lasting = headers.get("x-should-retry") == "false" or bool(re.search(r'"quotaId":\s*"\w*PerDay', text))
    cause = f"answered {status}: {said}"
    return Failure(_classify(status, text), cause, details=text, retry_after=pause, lasting=lasting)


def from_event(event: dict[str, Any]) -> Failure:
    """For an error inside a 200 reply."""
    error, details = event.get("error"), json.dumps(event)
    code = (error if isinstance(error, dict) else event).get("code")
    status = code if isinstance(code, int) else 400 if re.search(_REFUSED, details) else 500
    return Failure(_classify(status, details), f"reported an error: {_message(event)}", details=details)


def _classify(status: int, text: str) -> ModelFault:
    for kind, words in _BY_WORDS:
        if (status != 429 or kind == "billing") and re.search(words, text, re.IGNORECASE):
            return kind
    return _BY_STATUS.get(status, "server" if status >= 500 else "bad_request")


def _message(data: Any, *, passed_on: bool = False) -> str:
    if isinstance(data, list) and data:
        return _message(data[0], passed_on=passed_on)
    if isinstance(data, dict):
        # OpenRouter's own message says only that the model's provider failed.
        if not passed_on and isinstance(more := data.get("metadata"), dict) and (raw := more.get("raw")):
            with contextlib.suppress(ValueError):
                raw = load(raw) if isinstance(raw, str) else raw
            return f"{data.get('message') or 'From the provider'}: {_message(raw, passed_on=True)}"
        for key in ("error", "message", "detail"):
            if data.get(key):
                return _message(data[key], passed_on=passed_on)
    return data if isinstance(data, str) else json.dumps(data)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if value := headers.get(name):
            try:
                seconds = float(value) * unit
            except ValueError:
                seconds = _seconds_until(value)
            if math.isfinite(seconds):
                return max(0.0, seconds)
    return None


def _seconds_until(date: str) -> float:
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(date)
        # One of HTTP's forms names no zone, and all of them mean GMT.
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time())
    except (ValueError, OverflowError):
        return math.nan
