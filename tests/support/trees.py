"""Trees of files for snapshot tests: making them, changing them at random, and seeing them as they are."""

import contextlib
import mmap
import os
import shutil
import stat
from pathlib import Path

NAMES = ["a", "b", "c", "d e", "\udcff\n"]


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())


def picture(root):
    """Each path's mode and content, found without any of the product's code."""
    found = {}
    for directory, directories, files in os.walk(root):
        for place in (Path(directory, name) for name in directories + files):
            mode = place.lstat().st_mode
            content = os.fsencode(os.readlink(place)) if stat.S_ISLNK(mode) else None
            found[str(place.relative_to(root))] = (
                mode,
                place.read_bytes() if stat.S_ISREG(mode) else content,
            )
    return found


def picture_of(tracker, snapshot):
    return {path: (state.mode, tracker.content(state)) for path, state in snapshot.entries().items()}


def way_back(before, after):
    return {delta.path: delta.before for delta in before.deltas(after)}


def change_at_random(root, random, *, hard_link=False):
    """One operation, which may well fail. None goes through a symlink."""
    present = [root / path for path in sorted(picture(root))]
    directories = [root, *(place for place in present if place.is_dir() and not place.is_symlink())]
    files = [place for place in present if stat.S_ISREG(place.lstat().st_mode)]
    new = random.choice(directories) / random.choice(NAMES)
    data = random.randbytes(random.choice([0, 4, 4, 300]))
    kinds = ["write", "write", "mkdir", "mkdir", "link", "move", "swap", "remove", "mode", "append", "map"]
    with contextlib.suppress(OSError, IndexError, ValueError):
        match "hard link" if hard_link else random.choice(kinds):
            case "write" if not new.is_symlink():
                new.write_bytes(data)
            case "mkdir":
                _remove(new)
                write(new, {f"{random.choice(NAMES)}/{random.choice(NAMES)}": data})
            case "link":
                _remove(new)
                new.symlink_to(random.choice(["a", "../b", ".", "nowhere"]))
            case "hard link":
                os.link(random.choice(files), new)
            case "move":
                random.choice(present).rename(new)
            case "swap":
                one, other = random.sample(sorted(random.choice(directories).iterdir()), 2)
                one.rename(aside := one.with_name("aside"))
                other.rename(one)
                aside.rename(other)
            case "remove":
                _remove(random.choice(present))
            case "mode":
                random.choice(files + directories[1:]).chmod(random.choice([0o755, 0o700, 0o555, 0o1777]))
            case "append":
                with random.choice(files).open("ab") as file:
                    file.write(data)
            case "map":
                with random.choice(files).open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
                    memory[0] ^= 1


def _remove(place):
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    else:
        place.unlink(missing_ok=True)
