"""A running session: the public `Session`, its turns, and the controls for front ends."""
