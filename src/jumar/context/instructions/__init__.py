"""Instruction files: AGENTS.md, CLAUDE.md and rules, which the user and the project write for agents."""

from jumar.context.instructions.instructions import Instructions, LoadedInstructions

__all__ = ["Instructions", "LoadedInstructions"]
