"""What is known about models: names, limits, prices and what a server reports."""
