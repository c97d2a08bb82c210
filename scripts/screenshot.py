"""Pictures of the real program in tmux. The model is scripted; the tools, sandbox and check are real."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from support.model_server import ModelServer, Think, call
from support.runs import copy_example
from support.tmux import Tmux


def palette(background: str, foreground: str, colours: str) -> TerminalTheme:
    first, second, *rest = (tuple(bytes.fromhex(one)) for one in (background, foreground, *colours.split()))
    return TerminalTheme(first, second, rest)


PALETTES = {
    "dark": palette("1b1d23", "dcdfe4", "282c34 e06c75 98c379 e5c07b 61afef c678dd 56b6c2 dcdfe4"),
    "light": palette("ffffff", "24292f", "24292f cf222e 116329 9a6700 0969da 8250df 1b7c83 6e7781"),
}
SIZE, MARGIN = 24, 28
GUARD = '        if amount > self.balance:\n            raise ValueError("insufficient funds")\n'
DEBIT = "        self.balance -= amount\n"
FIXING = [
    [Think("Three tests fail, all in the account's own methods."), call("Read", file_path="account.py")],
    [
        "`withdraw` lets the account go below zero, and `transfer` pays the **sender**.",
        call("Edit", file_path="account.py", old_string=DEBIT, new_string=GUARD + DEBIT),
        call("Edit", file_path="account.py", old_string="self.deposit(", new_string="other.deposit("),
    ],
    "Both are fixed. An overdraft now raises `ValueError` before any money moves.",
]
STEPS = ("Read the account", "Add the method", "Run the tests")
TODOS = [
    {"content": a, "status": b} for a, b in zip(STEPS, ("completed", "in_progress", "pending"), strict=True)
]
ANSWER = """## Interest

It is added **monthly**, as in [the guide](https://example.com/guide):

- The rate is yearly, so `add_interest` divides it by twelve, and rounds the result to whole cents.
- An empty account earns nothing.

```python
def add_interest(self, rate: float) -> None:
    \"\"\"Add a month's interest.\"\"\"
    self.balance += round(self.balance * rate / 12, 2)  # in cents
```

| Balance | Rate | After a month |
|---|---|---|
| 1,200 | 5% | 1,205 |
"""
MORE = [
    [
        call("TodoWrite", todos=TODOS),
        call("Agent", subagent_type="Explore", description="Find the callers", prompt="Look."),
    ],
    call("Grep", pattern="balance"),
    "Only the tests use it.",
    call("Write", file_path="RATES.md", content="# Rates\n\nFive percent a year.\n"),
    call("Bash", command="python -m unittest -v; sleep 60"),
    [call("TodoWrite", todos=[todo | {"status": "completed"} for todo in TODOS])],
    ANSWER,
]


def screens(columns: int, rows: int, theme: str) -> Iterator[tuple[str, str]]:
    directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with directory as home, ModelServer([*FIXING, *MORE]) as server, Tmux() as tmux:
        copy_example("bank_account", project := Path(home, "bank"))
        env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "JUMAR_THEME": theme}
        flags = ["--model", "anthropic/scripted", "--check", "python -m unittest", "--protect", "tests/**"]
        prices = '{"models": {"scripted": {"contextWindow": 200000, "price": {"input": 0, "output": 0}}}}'
        flags += ["--settings", prices]
        tmux.start(*flags, cwd=project, env=env | server.env("anthropic"), columns=columns, rows=rows)
        tmux.idle()
        tmux.send("Make the failing tests pass")
        tmux.answer("already failed", "2")
        tmux.shows("Used")
        tmux.idle()
        yield "done", tmux.screen("-e")
        tmux.keys("BTab", "BTab")
        tmux.shows("default")
        tmux.send("Add monthly interest")
        tmux.asks("Allow this?")
        yield "approval", tmux.screen("-e")
        tmux.send("")
        tmux.shows("Write RATES.md +3")
        tmux.answer("Allow this?")
        tmux.shows("Ran 5 tests")
        tmux.send("Round to whole cents")
        tmux.shows("steering")
        yield "working", tmux.screen("-e")
        tmux.keys("Escape")
        tmux.shows("Enter sends what is queued")
        tmux.send("")
        tmux.shows("After a month")
        tmux.idle()
        tmux.type("/re")
        tmux.shows("take up an earlier session")
        yield "answer", tmux.screen("-e")
        tmux.keys("C-u")
        tmux.send("/help")
        tmux.send("/rewind")
        tmux.asks("Go back to before")
        yield "rewind", tmux.screen("-e")


def draw(screen: str, columns: int, colours: TerminalTheme) -> Image.Image:
    fonts = [ImageFont.truetype(f"DejaVuSansMono{face}.ttf", SIZE) for face in ("", "-Bold")]
    symbols = ImageFont.truetype("DejaVuSans.ttf", SIZE)
    width, height = round(fonts[0].getlength("m")), round(SIZE * 1.3)
    lines, console = Text.from_ansi(screen.rstrip()).split(allow_blank=True), Console()
    size = (columns * width + 2 * MARGIN, len(lines) * height + 2 * MARGIN)
    image = Image.new("RGB", size, tuple(colours.background_color))
    pen = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        x, y = MARGIN, MARGIN + row * height
        for at, char in enumerate(line.plain):
            style, step = line.get_style_at_offset(console, at), cell_len(char) * width
            ink = style.color.get_truecolor(colours) if style.color else colours.foreground_color
            paper = style.bgcolor.get_truecolor(colours, False) if style.bgcolor else colours.background_color
            ink = tuple((3 * a + 2 * b) // 5 if style.dim else a for a, b in zip(ink, paper, strict=True))
            pen.rectangle((x, y, x + step - 1, y + height - 1), tuple(paper))
            if char == "▌":  # terminals fill the cell's whole height
                pen.rectangle((x, y, x + step // 2, y + height), ink)
            else:
                pen.text((x, y), char, ink, symbols if "⠀" <= char <= "⣿" else fonts[bool(style.bold)])
            x += step
    return image.quantize(128)


def main(directory: str = "") -> None:
    if not directory:
        shots = screens(100, 60, "dark")
        draw(next(shots)[1], 100, PALETTES["dark"]).save(
            Path(__file__).parents[1] / "docs/terminal.png", optimize=True
        )
        shots.close()
        return
    Path(directory).mkdir(parents=True, exist_ok=True)
    for columns, theme in ((80, "terminal"), (140, "dark"), (80, "light")):
        for name, screen in screens(columns, 44, theme):
            for background in PALETTES if theme == "terminal" else [theme]:
                draw(screen, columns, PALETTES[background]).save(
                    f"{directory}/{name}-{columns}-{theme}-on-{background}.png"
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
