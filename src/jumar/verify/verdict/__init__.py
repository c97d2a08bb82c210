"""Turns the check's results into a verdict, and into feedback for the model."""
