"""Predicts what git commands would destroy, or leave half done in the sandbox."""
