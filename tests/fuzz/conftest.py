"""The same few cases in every ordinary run, and many new ones under scripts/fuzz."""

import os

from hypothesis import HealthCheck, settings

examples = os.environ.get("FUZZ_EXAMPLES")
settings.register_profile(
    "fuzz",
    max_examples=int(examples or 40),
    derandomize=not examples,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("fuzz")
