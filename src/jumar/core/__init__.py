"""The agent loop, the tool gateway, the event log, and the protocols that connect the other packages."""
