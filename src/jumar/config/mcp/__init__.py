"""The configuration of MCP servers."""
