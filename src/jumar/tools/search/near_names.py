"""The process that suggests paths for one that does not exist. Prints each and a NUL, best first."""

import difflib
import heapq
import itertools
import math
import os
import sys
import time

from jumar.tools.search.walk import walk

_CUTOFF = 0.75


def main(missing: str, root: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    directory, name = os.path.split(missing.lower())
    matcher = difflib.SequenceMatcher(b=name)
    scores = {}
    for _, entry in itertools.chain(walk(os.path.dirname(missing), None, 1), walk(root, [], math.inf)):
        if time.monotonic() > deadline:
            break
        other_dir, other = os.path.split(entry.path.lower())
        matcher.set_seq1(other)
        score = matcher.ratio() if matcher.real_quick_ratio() >= _CUTOFF <= matcher.quick_ratio() else 0
        if os.path.splitext(other)[0] == os.path.splitext(name)[0]:
            score = max(score, _CUTOFF)
        if score >= _CUTOFF and entry.path != missing:
            scores[entry.path] = score + difflib.SequenceMatcher(None, directory, other_dir).ratio() / 10
    best = heapq.nlargest(10, scores, key=scores.__getitem__)
    sys.stdout.buffer.writelines(os.fsencode(path) + b"\0" for path in best)
