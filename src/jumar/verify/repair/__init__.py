"""Guided repair: jumar locates the bug and tests each fix, so that a small model only has to write code."""
