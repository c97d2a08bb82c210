"""One turn: preparation, the loop, the check and the review."""
