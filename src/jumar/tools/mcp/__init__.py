"""The MCP client. Only `sdk_client` imports the SDK, which is slow to load."""
