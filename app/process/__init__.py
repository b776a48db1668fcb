"""The server's processes: a supervisor, and workers that run uvicorn."""
