import sys

from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend

backend = LocalShellBackend(root_dir=".", inherit_env=True)
agent = create_deep_agent("anthropic:claude-sonnet-4-6", backend=backend)
agent.invoke({"messages": [{"role": "user", "content": sys.argv[1]}]})
