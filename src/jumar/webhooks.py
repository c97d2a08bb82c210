"""Approval by webhook, for programs and headless runs. docs/service.md has the messages."""

from jumar.integrations.webhooks.webhook import Webhook, pause_for_answer

__all__ = ["Webhook", "pause_for_answer"]
