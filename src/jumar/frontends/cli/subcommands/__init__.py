"""The subcommands of `jumar`, each imported only when it runs. `flags.parser.SUBCOMMANDS` lists them.

Each module has `build_parser(command)`, and `main(argv, command)`, which takes the arguments after the
command's name and returns the exit code.
"""
