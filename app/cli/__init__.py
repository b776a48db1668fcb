"""The `starcast` command: one module for each subcommand."""
