"""The command-line flags that configure a session."""
