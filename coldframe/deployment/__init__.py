"""Setting a deployment up: its keys, its parties' folders and its compose files."""
