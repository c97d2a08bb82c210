"""A seeded campaign of mixed faults, in which nobody may lose work. See trial.py."""
