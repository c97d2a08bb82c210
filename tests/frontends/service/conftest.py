import pytest

from jumar.integrations.webhooks.endpoint import WebhookEndpoint
from jumar.testing import ScriptedModel
from support.service import SECRET, Inbox, in_thread


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture
def serving(harness, project, inbox):
    """Takes a script or a model, the operator's options as a dict, and the fields of `ServiceConfig`."""

    def start(steps=(), options=None, **config):
        model = steps if isinstance(steps, ScriptedModel) else ScriptedModel(steps)
        receiver = WebhookEndpoint(inbox.url, SECRET, {})
        return in_thread(harness.options(model, **options or {}), [project], receiver=receiver, **config)

    return start
