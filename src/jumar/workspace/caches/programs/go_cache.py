"""Go's GOCACHEPROG: a build cache that reads the private and the user's cache, and writes only the first.

Usage: go_cache.py PRIVATE USERS. Both have Go's own layout: `HASH-a` names an action's output, which is in
`HASH-d`. Requests and responses are lines of JSON, as described in `go doc cmd/go/internal/cacheprog`.
"""

import binascii
import contextlib
import json
import os
import sys
import time

_DAY = 24 * 3600
_KEPT_SECONDS = 5 * _DAY  # as in Go, which does not trim a cache that a program keeps


def entry_path(directory: str, name: str, kind: str) -> str:
    return f"{directory}/{name[:2]}/{name}-{kind}"


def get(directories: list[str], action: str) -> dict[str, object]:
    for directory in directories:
        with contextlib.suppress(OSError, ValueError):
            with open(entry_path(directory, action, "a")) as file:
                _, _, output, size, nanoseconds = file.read().split()
            path = entry_path(directory, output, "d")
            if os.path.isfile(path) and os.path.getsize(path) == int(size):
                if directory == directories[0]:
                    os.utime(path)
                    os.utime(file.name)
                return {
                    "OutputID": binascii.b2a_base64(bytes.fromhex(output), newline=False).decode(),
                    "Size": int(size),
                    "Time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(int(nanoseconds) // 10**9)),
                    "DiskPath": path,
                }
    return {"Miss": True}


def put(directory: str, action: str, output: str, body: bytes) -> dict[str, object]:
    path = entry_path(directory, output, "d")
    index = f"v1 {action} {output} {len(body):20} {time.time_ns():20}\n"
    try:
        write_whole(path, body)
        write_whole(entry_path(directory, action, "a"), index.encode())
    except OSError as error:
        return {"Err": str(error)}
    return {"DiskPath": path}


def write_whole(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.urandom(6).hex()}"
    with open(draft, "wb") as file:
        file.write(data)
    os.replace(draft, path)


def trim(directory: str) -> None:
    """Once a day, remove what has not been used lately."""
    now = time.time()
    mark = f"{directory}/trim.txt"
    if os.path.exists(mark) and now - os.path.getmtime(mark) < _DAY:
        return
    write_whole(mark, b"%d" % now)
    for number in range(256):
        with contextlib.suppress(OSError), os.scandir(f"{directory}/{number:02x}") as entries:
            for entry in entries:
                if entry.is_file() and now - entry.stat().st_mtime > _KEPT_SECONDS:
                    os.unlink(entry)


def serve(directories: list[str]) -> None:
    lines = (line for line in sys.stdin.buffer if not line.isspace())
    print(json.dumps({"ID": 0, "KnownCommands": ["get", "put"]}), flush=True)
    for line in lines:
        request = json.loads(line)
        action = binascii.a2b_base64(request["ActionID"]).hex()
        if request["Command"] == "get":
            response = get(directories, action)
        else:
            body = binascii.a2b_base64(next(lines).strip(b'"\n')) if request.get("BodySize") else b""
            response = put(directories[0], action, binascii.a2b_base64(request["OutputID"]).hex(), body)
        print(json.dumps({"ID": request["ID"], **response}), flush=True)


if __name__ == "__main__":
    with contextlib.suppress(OSError):
        trim(sys.argv[1])
    with contextlib.suppress(BrokenPipeError, KeyboardInterrupt, StopIteration):  # Go was ended
        serve(sys.argv[1:])
