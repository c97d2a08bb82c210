"""Everything that goes into the model's context: prompts, instruction files, skills, memory, compaction."""
