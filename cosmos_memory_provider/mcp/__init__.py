"""One user's memory as a Model Context Protocol server. `server.py` needs the extra `mcp`."""
