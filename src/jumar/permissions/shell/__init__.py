"""Parses a bash script to find the commands that it would run."""
