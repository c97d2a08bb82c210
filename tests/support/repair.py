"""Small projects and scripted small models for the tests of guided repair."""

import itertools

from jumar.core.protocols.model import Sample
from jumar.core.types.messages import Usage
from jumar.testing import ScriptedModel, call


def tests_for(*assertions):
    """A test file with one test for each assertion about `app`."""
    methods = (
        f"    def test_{number}(self):\n        assert {each}\n" for number, each in enumerate(assertions)
    )
    return "import unittest\nfrom app import *\nclass App(unittest.TestCase):\n" + "".join(methods)


tests_for.__test__ = False


def _reply(ends):
    def step(request):
        if request.tools:
            return call("GiveUp", reason="No idea.")
        return next((rest for prefill, rest in ends.items() if request.prefill.endswith(prefill)), " (")

    return step


def completing(ends):
    """A small model that goes on from each of these beginnings, and writes nonsense after any other."""
    return ScriptedModel(itertools.repeat(_reply(ends)), small=True)


class Opinionated(ScriptedModel):
    """Like `completing`, and it scores code with `score`, as the embedded engine does with its model."""

    def __init__(self, ends, score):
        super().__init__(itertools.repeat(_reply(ends)), small=True)
        self._write, self._score = _reply(ends), score

    async def samples(self, request, count, emit):
        return [Sample(request.prefill + self._write(request), "end")], Usage(1, 1)

    async def likelihoods(self, request, continuations, emit):
        return [self._score(each) for each in continuations], Usage(1, 1)
