"""Tasks and follow-ups that a forge starts, by a webhook or when it is asked."""
