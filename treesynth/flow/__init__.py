"""Outside tools, always in subprocesses."""
