"""The workspace: access to a project's files, and the sandboxes in which commands run."""
