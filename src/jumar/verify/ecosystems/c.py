"""C and C++."""

from jumar.verify.ecosystems.base import Ecosystem

ECOSYSTEM = Ecosystem(name="c", suffixes=(".c", ".h", ".cc", ".cpp", ".cxx", ".hpp"))
