"""Per-test results from any check command: `environment` before it runs, `reading` after."""
