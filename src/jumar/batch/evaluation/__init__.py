"""`jumar eval`: measures configurations on a suite of tasks, with tests that the agent never sees."""
