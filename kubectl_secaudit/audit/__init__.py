"""Policy packs, their config and the audit that applies them."""
