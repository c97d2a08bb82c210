"""How long to wait for a model, and when to ask again."""

import random

from msgspec import Struct

from jumar.models.failures import Failure

# These rarely pass by themselves, and each stall has already cost minutes.
_FEWER_RETRIES = {"stalled": 2, "protocol": 3, "network": 5}


class RetryPolicy(Struct, frozen=True):
    """Times are in seconds. A reply that keeps coming has no deadline."""

    first_token: float = 600
    idle: float = 300
    retries: int = 8
    first_delay: float = 0.5
    longest_delay: float = 30
    longest_retry_after: float = 300

    def delay(self, failure: Failure, earlier: list[Failure]) -> float | None:
        """The pause before the next attempt, or None to give up."""
        alike = sum(one.kind == failure.kind for one in earlier)
        spent = len(earlier) >= self.retries or alike >= _FEWER_RETRIES.get(failure.kind, self.retries)
        if spent or not failure.passing:
            return None
        if failure.retry_after:
            return failure.retry_after if failure.retry_after <= self.longest_retry_after else None
        backoff = min(self.first_delay * 2.0 ** min(len(earlier), 32), self.longest_delay)
        return backoff * random.uniform(0.75, 1)  # so that parallel agents do not come back together
