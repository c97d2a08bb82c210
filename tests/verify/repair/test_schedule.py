from jumar.verify.repair.schedule import Schedule


def next_step(schedule, *, can_search=True, can_ask=True, in_doubt=False):
    return schedule.next_step(can_search=can_search, can_ask=can_ask, in_doubt=in_doubt)


def test_the_search_goes_first_and_then_gets_as_long_as_the_model_had():
    schedule = Schedule(test_hangs=False)
    assert next_step(schedule) == "search"
    schedule.record("search", schedule.search_seconds(in_doubt=False))
    assert next_step(schedule) == "ask"
    schedule.record("ask", 3)
    assert next_step(schedule) == "ask"
    schedule.record("ask", 9)
    assert (next_step(schedule), schedule.search_seconds(in_doubt=False)) == ("search", 12)


def test_the_first_search_is_shorter_if_the_test_hangs():
    assert Schedule(test_hangs=False).search_seconds(in_doubt=False) == 25
    assert Schedule(test_hangs=True).search_seconds(in_doubt=False) == 12.5


def test_the_two_take_short_turns_while_a_doubtful_finding_waits():
    schedule = Schedule(test_hangs=False)
    schedule.record("search", 1)
    assert next_step(schedule) == "search"
    assert next_step(schedule, in_doubt=True) == "ask"
    assert next_step(schedule, in_doubt=True, can_ask=False) == "search"
    schedule.record("ask", 10)
    assert (next_step(schedule, in_doubt=True), schedule.search_seconds(in_doubt=True)) == ("search", 5)


def test_it_ends_when_neither_can_go_on():
    schedule = Schedule(test_hangs=False)
    assert next_step(schedule, can_search=False) == "ask"
    assert next_step(schedule, can_search=False, can_ask=False) is None
    schedule.record("search", 25)
    assert next_step(schedule, can_ask=False) is None
