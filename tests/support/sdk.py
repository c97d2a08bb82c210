"""The official Agent SDK, driving the real command."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import claude_agent_sdk as sdk

from support.model_server import ModelServer


class Program:
    def __init__(self, project, server):
        self.project, self.server, self.stderr = project, server, []

    def options(self, **options):
        defaults = {
            "cli_path": Path(sys.executable).with_name("jumar"),
            "cwd": self.project,
            "model": self.server.model("anthropic"),
            "stderr": self.stderr.append,
        }
        return sdk.ClaudeAgentOptions(**defaults | options)

    def client(self, **options):
        return sdk.ClaudeSDKClient(self.options(**options))

    async def query(self, prompt, **options):
        return [message async for message in sdk.query(prompt=prompt, options=self.options(**options))]


@contextlib.contextmanager
def program(project, environ, steps, **served):
    """The SDK hands its own process's environment to the child, so that is replaced meanwhile."""
    with ModelServer(steps, **served) as server:
        environment = environ | server.env("anthropic") | {"TMPDIR": str(project.parent)}
        with mock.patch.dict(os.environ, environment, clear=True):
            yield Program(project, server)


async def turn(client, prompt=None):
    if prompt is not None:
        await client.query(prompt)
    return [message async for message in client.receive_response()]


async def lines(*contents, **fields):
    for content in contents:
        yield {"type": "user", "message": {"role": "user", "content": content}, **fields}


def of(kind, messages):
    return [message for message in messages if type(message) is kind]


def blocks(kind, messages):
    contents = (
        message.content for message in messages if isinstance(getattr(message, "content", None), list)
    )
    return [block for content in contents for block in content if isinstance(block, kind)]
