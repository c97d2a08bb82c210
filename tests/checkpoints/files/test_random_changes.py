import os
from random import Random

import pytest

from jumar.checkpoints.files import file_state as reading
from support.trees import change_at_random, picture, picture_of, way_back

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("JUMAR_TEST_SEEDS", "4"))), 90])
async def test_watching_and_scanning_see_the_tree_and_restore_gives_it_back(
    seed, project, track, shown, monkeypatch
):
    random = Random(seed)
    for _ in range(10):
        change_at_random(project, random)
    watching, scanning = track(), track(watch=False)
    history = [(await watching.take(), picture(project))]
    for _ in range(15):
        for _ in range(random.choice([1, 3, 12])):
            change_at_random(project, random)
        if random.random() < 0.4:
            change_at_random(project, random, hard_link=True)
        # Every stamp is trusted at once, so the watcher gets no help from reading recent files again.
        with monkeypatch.context() as patch:
            patch.setattr(reading, "SETTLED_NS", -(10**10))
            now = await watching.take()
        assert picture_of(watching, now) == picture(project)
        assert (await scanning.take()).entries() == now.entries()
        history.append((now, picture(project)))
        if random.random() < 0.4:
            then, expected = random.choice(history)
            states = list(way_back(then, now).items())
            random.shuffle(states)
            assert watching.restore(dict(states)) == {}
            assert picture(project) == expected
    assert picture_of(scanning, scanning.load_snapshot(watching.manifest)) == history[0][1]
    assert shown == []
