"""The memory calls over HTTP, and MCP over HTTP, under the proxy's tokens and scopes."""
