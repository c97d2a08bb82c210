"""One module for each subcommand of `jumar`, imported only when it runs."""
