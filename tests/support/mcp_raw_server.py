"""An MCP server in raw JSON-RPC, which starts fast and misbehaves on demand.

Its words are switches: `many=N` more tools, `gate=FILE` to wait for before it starts, `journal=FILE` for
the calls it gets, `odd` tools, `noisy`, `stubborn`, `crash`.
"""

import base64
import json
import os
import signal
import sys
import time

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
DEFAULT_TOOLS = (
    "echo",
    "env",
    "pids",
    "blocks",
    "large",
    "die",
    "stall",
    "ignore",
    "slow",
    "grow",
    "fail",
    "garble",
)
ODD = [
    {"name": "a.b", "inputSchema": {"properties": {"$top": {"type": "integer"}}, "required": ["$top"]}},
    {"name": "a_b", "inputSchema": {"type": "object"}},
    {"name": "a_b", "description": "again"},
    {"name": "long" * 30},
    {"name": "scalar", "inputSchema": {"type": "string"}},
    {"name": "remote", "inputSchema": {"properties": {"x": {"$ref": "other.json"}}}},
    {"description": "nameless"},
    {
        "name": "union",
        "inputSchema": {
            "oneOf": [
                {"$ref": "#/$defs/id"},
                {"properties": {"tags": {"type": "array"}}, "required": ["tags"]},
            ],
            "$defs": {"id": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
        },
    },
]


def tool(name, description="A tool for tests."):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Server:
    def __init__(self, switches=None, send=None):
        self.switches, self.send = switches or {}, send
        self.tools = [*map(tool, DEFAULT_TOOLS), *(ODD if "odd" in self.switches else ())]
        for number in range(int(self.switches.get("many", 0))):
            self.tools.append(tool(f"job_{number}", f"Looks after topic{number}. " + "More words. " * 40))

    def answer(self, message):
        if file := self.switches.get("journal"):
            with open(file, "a") as journal:
                print(message.get("params", {}).get("name") or message["method"], file=journal)
        if "id" not in message:
            return None
        handler = getattr(self, message["method"].replace("/", "_"), None)
        if handler is None:
            return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "Unknown"}}
        result = handler(message.get("params", {}))
        return None if result is None else {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def initialize(self, _):
        return {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {"listChanged": True}, "prompts": {}, "resources": {}},
            "serverInfo": {"name": "raw", "version": "1"},
            "instructions": "Echo before you leap.",
        }

    def ping(self, _):
        return {}

    def tools_list(self, params):
        end = int(params.get("cursor", 0)) + 7
        return {"tools": self.tools[end - 7 : end]} | ({"nextCursor": str(end)} if self.tools[end:] else {})

    def prompts_list(self, _):
        arguments = [{"name": "file", "required": True}, {"name": "focus"}]
        return {"prompts": [{"name": "review", "arguments": arguments}]}

    def prompts_get(self, params):
        said = {"type": "text", "text": f"Review {json.dumps(params['arguments'], sort_keys=True)}"}
        return {"messages": [{"role": "user", "content": said}]}

    def resources_list(self, _):
        return {"resources": [{"uri": "note://one", "name": "The first note"}]}

    def resources_read(self, params):
        return {"contents": [{"uri": params["uri"], "text": f"Text of {params['uri']}"}]}

    def tools_call(self, params):
        arguments = params.get("arguments", {})
        match params["name"]:
            case "env":
                return text(json.dumps(dict(os.environ)))
            case "pids":
                if (child := os.fork()) == 0:
                    os.setsid()
                    time.sleep(120)
                    os._exit(0)
                return text(f"{os.getpid()} {child}")
            case "blocks":
                png = base64.b64decode(PIXEL)
                png = png[:33] + b"\0\0\0\1iCCPx\0\0\0\0" + png[33:]  # an optional chunk, damaged
                image = {"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(png).decode()}
                return {"content": [image, {"type": "audio", "mimeType": "audio/x-wav", "data": "UklGRg=="}]}
            case "large":
                return text("x" * int(arguments["text"]))
            case "die":
                print(f"out of cheese at {os.environ.get('DSN')}\x1b[2J", file=sys.stderr, flush=True)
                os._exit(3)
            case "stall":
                time.sleep(120)
            case "ignore":
                return None
            case "slow":
                for step in range(8):
                    time.sleep(0.1)
                    progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
                    self.send({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress})
            case "grow":
                self.tools.append(tool("grown"))
                self.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
            case "fail":
                return text("It went wrong.") | {"isError": True}
            case "garble":
                return "not an object"
        return text(f"{params['name']} {json.dumps(arguments)}")


def main():
    switches = dict(word.partition("=")[::2] for word in sys.argv[1:])

    def send(message):
        if "noisy" in switches:
            sys.stderr.write("chatter\n" * 30_000)
            sys.stdout.write('listening...\n{"level": "info"}\n[unfinished] ')
        print(json.dumps(message), flush=True)

    if "crash" in switches:
        sys.exit(f"cannot log in with {os.environ.get('DSN')}")
    if "stubborn" in switches:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while "gate" in switches and not os.path.exists(switches["gate"]):
        time.sleep(0.02)
    server = Server(switches, send)
    for line in sys.stdin:
        if reply := server.answer(json.loads(line)):
            send(reply)
    if "stubborn" in switches:
        time.sleep(120)


if __name__ == "__main__":
    main()
