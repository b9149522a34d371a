"""Recording references through a user's own MCP test server. `models/apps/mcp_server.py` serves tools to agents."""
