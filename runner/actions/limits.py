"""Keeps what a target system says within what a model can take in."""


def cut(text: str, limit: int) -> str:
    """The text, with a mark where it was cut."""
    return text if len(text) <= limit else f"{text[:limit]}[… {len(text) - limit} more characters]"
