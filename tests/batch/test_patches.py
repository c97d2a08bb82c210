import os
import stat

from jumar.batch.git import apply_patch
from jumar.batch.patches import Blob, Change, write_patch

FILE = stat.S_IFREG | 0o644


def test_a_long_file_and_a_file_that_becomes_a_folder(project):
    old, new = (
        Blob(FILE, b"".join(b"%d\n" % (n + start) for n in range(6000)) + b"end") for start in (0, 10)
    )
    apply_patch(write_patch([Change("long", None, old), Change("a", None, old)]), project, os.environ)
    changes = [Change("long", old, new), Change("a", old, None), Change("a/b", None, new)]
    apply_patch(write_patch(changes), project, os.environ)
    assert (project / "long").read_bytes() == (project / "a/b").read_bytes() == new.data
