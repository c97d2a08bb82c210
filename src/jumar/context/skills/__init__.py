"""Skills and Markdown commands: prompts that are listed by name and loaded when used."""

from jumar.context.skills.discovery import Skill, skill_dirs
from jumar.context.skills.skills import Skills

__all__ = ["Skill", "Skills", "skill_dirs"]
