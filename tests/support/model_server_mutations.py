"""Seeded damage to what a model or its server sends."""

import copy
import json

from hypothesis import strategies as st

chances = st.randoms(use_true_random=True)
ODD = 'é 😀 \u2028 \x85 "q" \\ {}} data: \r\n\n'
NONSENSE = [
    *(None, True, 0, -1, 1.5, 10**400, float("inf"), float("nan")),
    *("", " ", "x", "12", "\ud800", "{", "null", "#", "object", "array", "stop", "length"),
    *([], [None], [[]], ["x"], [{}], {}, {"type": []}, {"\ud800": 1}, {"$ref": "#"}),
    *(json.loads("[" * depth + "]" * depth) for depth in (80, 200)),
]


def mutated(value, chance):
    """JSON data with one part replaced, left out or doubled."""
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.1:
        return chance.choice(NONSENSE)
    value = copy.copy(value)
    key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
    if (roll := chance.random()) < 0.12:
        del value[key]
    elif roll < 0.2 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = mutated(value[key], chance)
    return value


def spliced(text, chance, pieces=()):
    """Text or bytes with a stretch left out, repeated, or replaced by one of the pieces."""
    start = chance.randint(0, len(text))
    end = min(len(text), start + chance.choice([0, 1, 2, 8, len(text)]))
    return text[:start] + chance.choice([text[:0], text[start:end] * 2, *pieces]) + text[end:]


def chunked(data, chance):
    ends = sorted(chance.choices(range(len(data) + 1), k=len(data) // chance.choice([2, 30, 500])))
    return [data[start:end] for start, end in zip([0, *ends], [*ends, len(data)], strict=True)]
