"""Start the probe, then give way to the sitecustomize that this file hides. Any Python must parse this."""

import os
import sys

if sys.hexversion >= 0x03080000:
    __import__("_jumar_probe.bytecode").bytecode.reuse_installed()
    __import__("_jumar_probe").watch_imports()

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
