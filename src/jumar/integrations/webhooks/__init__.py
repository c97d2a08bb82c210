"""Signed messages to the user's own endpoint, as the Standard Webhooks specification has them."""
