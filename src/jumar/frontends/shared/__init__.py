"""Code that several front ends share."""
