"""The ways in: transports, the proxy, MCP and hooks."""
