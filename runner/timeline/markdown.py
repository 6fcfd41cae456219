"""A model's report as HTML: with no raw HTML, no image, and links only to the web."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape


class _Reports(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://", url, re.IGNORECASE))


def _link(renderer: Any, tokens: Any, position: int, options: Any, env: Any) -> str:
    """Its title is its address, which its text could hide."""
    link = tokens[position]
    link.attrs |= {"title": link.attrs["href"], "rel": "noopener noreferrer nofollow"}
    return str(renderer.renderToken(tokens, position, options, env))


def _cell(renderer: Any, tokens: Any, position: int, options: Any, env: Any) -> str:
    """The content security policy allows no style attribute, which is how a column is aligned."""
    tokens[position].attrs = {}
    return str(renderer.renderToken(tokens, position, options, env))


_PARSER = _Reports("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
# A definition of a link would not be shown at all.
_PARSER.disable(["image", "reference"])
for _name, _rule in (("link_open", _link), ("th_open", _cell), ("td_open", _cell)):
    _PARSER.add_render_rule(_name, _rule)


def ticks(text: str) -> Markup:
    """One of the host's sentences, with what it has between backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def markdown(text: str) -> Markup:
    return Markup(_PARSER.render(text))
