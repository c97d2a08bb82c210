"""What a client is told of a session, in the shapes that the SDK's types describe."""

from jumar.agent.runner import AgentRunner
from jumar.core.version import __version__
from jumar.frontends.stream.lines import Frame
from jumar.session.controls import WindowUsage

FORMATS_VERSION = "2.1.358"
"""The release of Claude Code whose formats these follow. Clients choose features by it."""
_VERSIONS = {"claude_code_version": FORMATS_VERSION, "jumar_version": __version__}
_OWN_COMMANDS = {"compact": "Summarise the conversation", "clear": "Forget the conversation"}


def init_fields(main: AgentRunner) -> Frame:
    parts = main.parts
    return {
        "cwd": str(main.site.root),
        "model": parts.models.main.info.name,
        "tools": [tool.spec.name for tool in main.tools],
        "mcp_servers": [{"name": server.name, "status": server.state} for server in parts.mcp.status()],
        "permissionMode": parts.mode,
        "slash_commands": [command["name"] for command in _commands(main)],
        "skills": [skill.name for skill in parts.knowledge.skills.all if skill.model_invocable],
        "agents": list(parts.knowledge.helpers),
        "plugins": [],
        "output_style": "default",
        "sandbox": main.site.workspace.sandbox,
        **_VERSIONS,
    }


def server_info(main: AgentRunner) -> Frame:
    model = main.parts.models.main.info.name
    helpers = main.parts.knowledge.helpers.values()
    return {
        "commands": _commands(main),
        "agents": [{"name": helper.name, "description": helper.description} for helper in helpers],
        "models": [{"value": model, "displayName": model, "description": main.parts.model_reason}],
        "output_style": "default",
        "available_output_styles": ["default"],
        "account": {},
        "current_permission_mode": main.parts.mode,
        "hook_on_failure_supported": True,
        **_VERSIONS,
    }


def mcp_status(main: AgentRunner) -> Frame:
    servers = []
    for connection in main.parts.mcp.connections:
        status, tools = connection.status, connection.catalogue.tools
        servers.append(
            {
                "name": status.name,
                "status": status.state,
                "scope": status.source,
                "tools": [{"name": tool.remote, "description": tool.spec.description} for tool in tools],
                **({"error": status.error} if status.error else {}),
            }
        )
    return {"mcpServers": servers}


def context_usage(main: AgentRunner, window: WindowUsage) -> Frame:
    parts, total = main.parts, sum(share.tokens for share in window.shares)
    sizes: dict[str, int] = {}
    for share in window.shares:
        sizes[share.label] = sizes.get(share.label, 0) + share.tokens
    shown = {spec.name for spec in main.specs}
    return {
        "categories": [{"name": name, "tokens": tokens, "color": ""} for name, tokens in sizes.items()],
        "totalTokens": total,
        "maxTokens": window.size,
        "rawMaxTokens": window.size,
        "percentage": round(100 * total / window.size, 1),
        "model": window.model,
        "isAutoCompactEnabled": main.compacts,
        "memoryFiles": [
            {"path": str(file.path), "type": file.scope, "tokens": file.tokens}
            for file in parts.knowledge.instructions.loaded
        ],
        "mcpTools": [
            {
                "name": tool.spec.name,
                "serverName": connection.server.name,
                "tokens": tool.tokens,
                "isLoaded": tool.spec.name in shown,
            }
            for connection in parts.mcp.connections
            for tool in connection.catalogue.tools
        ],
        "agents": [],
        "gridRows": [],
    }


def _commands(main: AgentRunner) -> list[Frame]:
    skills = [skill for skill in main.parts.knowledge.skills.all if skill.user_invocable]
    listed = [
        *((skill.name, skill.description, skill.argument_hint) for skill in skills),
        *((one.name, one.description, " ".join(one.arguments)) for one in main.parts.mcp.prompts()),
        *((name, description, "") for name, description in _OWN_COMMANDS.items()),
    ]
    return [{"name": name, "description": about, "argumentHint": hint} for name, about, hint in listed]
