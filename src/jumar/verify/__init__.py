"""Verification: finds and runs the project's check, protects its tests, and decides the verdict."""
