"""The interfaces through which the loop uses models, tools, workspaces and approvers."""
