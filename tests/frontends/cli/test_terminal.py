"""The plain line mode, in a real terminal that claims to be dumb."""

from support.model_server import ModelServer, call
from support.runs import marked_sleep, needs, running
from support.tmux import Tmux

pytestmark = needs("tmux")


def test_a_conversation_with_an_approval_a_denial_an_interrupt_and_an_undo(project, environ):
    sleep = marked_sleep()
    steps = [call("Bash", command="touch no"), call("Bash", command=f"touch yes; {sleep}"), "Still here."]
    with ModelServer(steps) as server, Tmux() as tmux:
        tmux.start("--sandbox", "none", cwd=project, env=environ | server.env("anthropic") | {"TERM": "dumb"})
        tmux.send("Make a file")
        tmux.shows("with an optional message:")
        tmux.send("no use another name")
        tmux.shows("with an optional message:", times=2)
        tmux.send("y")
        tmux.until(lambda: running(sleep))
        tmux.keys("C-c")
        tmux.shows("What was done so far is kept")
        assert [path.name for path in project.iterdir()] == ["yes"]
        assert "The user said: use another name" in server.results()[0]
        tmux.send("/undo")
        tmux.shows("Type a number, or Enter to cancel:")
        tmux.send("1")
        tmux.shows("Restored 1 file.")
        tmux.send("/hlep")
        tmux.shows("Did you mean /help?")
        tmux.send("!echo ran-$((6*7))")
        tmux.shows("ran-42")
        tmux.send("Are you there?")
        tmux.shows("Still here.")
        tmux.keys("C-d")
        tmux.shows("status 0, modes kept")
        assert "\x1b" not in tmux.screen("-e", "-S", "-")
    assert not list(project.iterdir())
