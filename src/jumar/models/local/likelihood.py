"""Scores continuations of a prompt. The server scores only what it writes, so each token is dictated."""

from collections.abc import Sequence

from jumar.core.types.messages import Usage
from jumar.core.types.progress import Emit
from jumar.models.local.engine import LocalEngine
from jumar.util.diff import common_prefix_length

_CERTAIN = 1_000  # a bias that no other token can beat


async def score(engine: LocalEngine, texts: Sequence[list[int]], emit: Emit) -> tuple[list[float], Usage]:
    """The log-probability of each list of tokens, from the first token that they do not all share."""
    start = min(common_prefix_length(texts[0], tokens) for tokens in texts)
    scores = [0.0] * len(texts)
    prompt_usage: Usage | None = None
    dictated = 0
    previous = texts[0][:start]
    logprobs: list[float] = []  # of previous[start:]
    # In sorted order, each shares the most with the one before it, which is scored and in the cache.
    for number in sorted(range(len(texts)), key=texts.__getitem__):
        tokens = texts[number]
        known = common_prefix_length(previous, tokens)
        del logprobs[known - start :]
        for at in range(known, len(tokens)):
            logprob, usage = await _dictate(engine, tokens[:at], tokens[at], _ignore if dictated else emit)
            logprobs.append(logprob)
            prompt_usage = prompt_usage or Usage(usage.input, cache_read=usage.cache_read)
            dictated += 1
        scores[number] = sum(logprobs)
        previous = tokens
    return scores, (prompt_usage or Usage()) + Usage(output=dictated)


async def _dictate(engine: LocalEngine, prompt: list[int], token: int, emit: Emit) -> tuple[float, Usage]:
    """The token's log-probability before the bias. It is 0 for a token that ends inside a character."""
    options = {"logit_bias": [[token, _CERTAIN]], "n_predict": 1, "n_probs": 1, "temperature": 0}
    (completion,), usage = await engine.complete(prompt, options, emit)
    return sum(completion.logprobs), usage


def _ignore(progress: object) -> None:
    pass
