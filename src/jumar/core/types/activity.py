"""What a session is doing to its files, which decides whose changes a snapshot finds."""

from typing import Literal

Activity = Literal["idle", "job", "edit", "command", "check"]
"""`job` is the time between calls while a background job runs, and `edit` is a file tool's call.

`command` is anything else that the agent does and that may write anywhere.
"""
