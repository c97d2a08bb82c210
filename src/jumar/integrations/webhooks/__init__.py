"""Signed messages to the user's own endpoint, following the Standard Webhooks specification."""
