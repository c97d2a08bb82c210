"""Runs a check command with probes in its environment, and collects its per-test results."""
