"""Plain data types that several packages share."""
