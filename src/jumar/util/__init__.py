"""General utilities that know nothing of agents: text, files, diffs, globs, locks and HTTP."""
