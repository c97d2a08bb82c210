"""Stored sessions: opening, listing and rewinding them."""
