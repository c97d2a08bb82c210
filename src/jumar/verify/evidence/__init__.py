"""Evidence: measures how far a passing check proves a change. gather.py has the steps."""
