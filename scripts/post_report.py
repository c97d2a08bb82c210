"""A step of action.yml: posts a report on the pull request, in place of the one from an earlier run."""

import itertools
import json
import os
import sys
import urllib.request
from pathlib import Path

MARKER = "<!-- jumar verify -->"
PAGE_SIZE = 100


def request(method: str, path: str, body: dict[str, str] | None = None):
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}"
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}", "Content-Type": "application/json"}
    data = json.dumps(body).encode() if body else None
    with urllib.request.urlopen(
        urllib.request.Request(url, data, headers, method=method), timeout=60
    ) as reply:
        return json.load(reply)


def earlier_comment(comments_path: str) -> int | None:
    for page in itertools.count(1):
        comments = request("GET", f"{comments_path}?per_page={PAGE_SIZE}&page={page}")
        for comment in comments:
            if comment["body"].startswith(MARKER) and comment["user"]["type"] == "Bot":
                return comment["id"]
        if len(comments) < PAGE_SIZE:
            break
    return None


def main() -> None:
    report = Path(sys.argv[1]).read_text() or "### jumar could not run\n\nThe job's log says why."
    body, comments_path = {"body": f"{MARKER}\n{report}"}, f"{os.environ['PULL_REQUEST']}/comments"
    try:
        if comment := earlier_comment(comments_path):
            request("PATCH", f"comments/{comment}", body)
        else:
            request("POST", comments_path, body)
    except OSError as error:  # a pull request from a fork gets a token that cannot write
        print(f"::warning::The report is in the job summary, but could not be posted: {error}")


if __name__ == "__main__":
    main()
