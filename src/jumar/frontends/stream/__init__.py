"""Claude Code's stream-json format, and the control protocol that its Agent SDK runs over it."""
