"""A project and a home to look for instructions, skills and agents in."""

from jumar.context.directories import ContextDirectories
from jumar.workspace.default_policy import default_rules
from jumar.workspace.policy import PathAccess, SandboxPolicy

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "padded": lambda text: f"\n\n{text}\n\n".replace("---\n", "---  \n").encode(),
}


class Site:
    """Names are relative to the directory that holds work/app (the project), home, state and etc."""

    def __init__(self, top):
        self.top, self.root, self.caveats = top, top / "work/app", []
        self.root.mkdir(parents=True)

    def write(self, files):
        for name, content in files.items():
            path = self._made_room(name)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def link(self, name, target):
        self._made_room(name).symlink_to(self.top / target)

    def show(self, caveat):
        self.caveats.append(caveat.text)

    @property
    def said(self):
        return "\n".join(self.caveats)

    def places(self, denied=(), **changes):
        root, home, state = changes.pop("root", self.root), self.top / "home", self.top / "state"
        hidden = dict.fromkeys([state, *(root / name for name in denied)], PathAccess.HIDDEN)
        policy = SandboxPolicy(root, default_rules(root, (), home, {}) | hidden)
        return ContextDirectories(
            root=root,
            home=home,
            state=state,
            managed=self.top / "etc/claude-code",
            can_read=lambda path: (
                path.is_relative_to(self.top) and policy.access(path) is not PathAccess.HIDDEN
            ),
            **changes,
        )

    def _made_room(self, name):
        path = self.root / name if name.startswith("./") else self.top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
