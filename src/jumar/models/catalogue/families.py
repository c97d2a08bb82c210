"""What is known of models, by the family of their id."""

import re

from msgspec import Struct, structs

from jumar.core.protocols.model import Price
from jumar.models.adapters.quirks import Reasoning


class Traits(Struct, frozen=True):
    """None is what this source does not know."""

    context_window: int | None = None
    max_output_tokens: int | None = None
    vision: bool | None = None
    reasoning: Reasoning | None = None
    native_tools: bool | None = None
    price: Price | None = None
    small: bool | None = None

    def over(self, other: "Traits") -> "Traits":
        known = {name: value for name, value in structs.asdict(self).items() if value is not None}
        return structs.replace(other, **known)


ASSUMED_WINDOW = 32_768
ASSUMED_OUTPUT = 8_192
ESTIMATE_MARGIN = 1.3  # code takes more tokens than the estimate allows
LONGEST_OUTPUT = 64_000  # one step needs no more

# The first match wins.
_FAMILIES = (
    (r"claude-[a-z]+-([5-9]\b|4[-.][6-9]\b)", Traits(1_000_000, 64_000, True, "levels")),
    (r"claude-(opus-4[-.]5|sonnet-4|haiku-4|3[-.]7)", Traits(200_000, 64_000, True, "budget")),
    (r"claude-opus-4", Traits(200_000, 32_000, True, "budget")),
    (r"claude-", Traits(200_000, 8_192, True, "none")),
    (r"gpt-[\d.]+-chat|gpt-4o", Traits(128_000, 16_384, True, "none")),
    # The input limit that all of these share; some take more.
    (r"gpt-[5-9]", Traits(272_000, 64_000, True, "levels")),
    (r"gpt-4\.1", Traits(1_000_000, 32_768, True, "none")),
    (r"gpt-4-turbo", Traits(128_000, 4_096, True, "none")),
    (r"(^|/)o3-mini", Traits(200_000, 64_000, False, "levels")),
    (r"(^|/)(o1|o3|o4-mini)($|-\d|-pro)", Traits(200_000, 64_000, True, "levels")),
    (r"gemini-(1|2\.0)", Traits(1_000_000, 8_192, True, "none")),
    (r"gemini-2\.5", Traits(1_000_000, 64_000, True, "budget")),
    (r"gemini-", Traits(1_000_000, 64_000, True, "levels")),
    (r"^deepseek-flash", Traits(1_000_000, 64_000, True, "levels")),
    (r"^deepseek-v4", Traits(1_000_000, 64_000, False, "levels")),
    (r"vl\b|vision|llava|pixtral", Traits(vision=True)),
)


def look_up(model: str) -> Traits:
    return next((traits for family, traits in _FAMILIES if re.search(family, model.lower())), Traits())
