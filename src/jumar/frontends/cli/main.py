"""The entry point."""

import io
import os
import sys
from importlib import import_module

from jumar.frontends.flags.parser import SUBCOMMANDS, asks_for_json, parse
from jumar.frontends.shared.loading import fast_imports
from jumar.util import import_path
from jumar.util.errors import JumarError, UsageError


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        import_path.own()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        if argv and argv[0] in SUBCOMMANDS:
            # A module that serves several commands is told which.
            own = list(SUBCOMMANDS.values()).count(SUBCOMMANDS[argv[0]]) == 1
            with fast_imports():
                command = import_module(f"jumar.frontends.cli.subcommands.{SUBCOMMANDS[argv[0]]}")
            return int(command.main(argv[1:] if own else argv))
        arguments = parse(argv)
        formats = (arguments.input_format, arguments.output_format)
        if "stream-json" in formats or arguments.permission_prompt_tool:
            with fast_imports():
                from jumar.frontends.stream.command import run_stream
            return run_stream(arguments)
        with fast_imports():
            from jumar.frontends.cli.commands import run_command
        return run_command(arguments)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        from jumar.frontends.shared.result import print_failure, unexpected

        if os.environ.get("JUMAR_DEBUG"):
            raise
        bad_usage = isinstance(error, UsageError)
        known = isinstance(error, JumarError)
        message = str(error) if known else f"{unexpected(error)} Set JUMAR_DEBUG=1 to see where."
        print_failure("bad_usage" if bad_usage else "harness_error", message, as_json=asks_for_json(argv))
        return 2 if bad_usage else 1
