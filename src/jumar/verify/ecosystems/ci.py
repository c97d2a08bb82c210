"""CI workflows."""

from jumar.verify.ecosystems.base import Ecosystem

ECOSYSTEM = Ecosystem(name="ci")
