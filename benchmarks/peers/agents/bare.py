"""The floor: a model and a shell, joined by the standard library and nothing else."""

import http.client
import json
import os
import subprocess
import sys

SHELL = {
    "name": "shell",
    "description": "Run a command.",
    "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}},
}

connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    body = {"model": "claude-sonnet-4-6", "max_tokens": 1000, "tools": [SHELL], "messages": messages}
    connection.request("POST", "/v1/messages", json.dumps(body).encode())
    content = json.load(connection.getresponse())["content"]
    if (call := content[-1])["type"] != "tool_use":
        break
    done = subprocess.run(["bash", "-c", call["input"]["command"]], capture_output=True, text=True)
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": done.stdout + done.stderr}
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
