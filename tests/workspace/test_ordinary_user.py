"""Under root, the tests in which the user's rights, or a user namespace, could make a difference."""

from support.ordinary_user import rerun_as_ordinary_user

CONFINEMENT = [
    "test_writes_land_only_where_granted",
    "test_secrets_are_hidden_from_every_tool",
    "test_a_read_deny_in_the_workspace",
    "test_what_would_later_run_outside_cannot_be_changed",
    "test_ordinary_work_just_works",
    "test_a_dev_server_serves_the_next_call_and_the_users_browser",
    "test_the_hosts_services_need_a_grant",
    "test_a_runaway_command_is_ended",
]
LANDLOCK = [
    "test_hidden_paths_and_their_exceptions",
    "test_ordinary_devices_work_and_no_others",
    "test_programs_can_talk_to_themselves",
    "test_the_harness_can_be_neither_read_nor_signalled",
    "test_nothing_outlives_a_killed_harness",
]


def test_the_sandboxes_hold_for_an_ordinary_user():
    rerun_as_ordinary_user(
        *(f"bootstrap/test_confinement.py::{name}" for name in CONFINEMENT),
        *(f"workspace/test_landlock.py::{name}" for name in LANDLOCK),
    )
