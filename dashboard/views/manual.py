"""The manual, served from the installation so that it is at hand with no network."""

import re
from functools import cache
from pathlib import Path

from django.http import Http404, HttpRequest, HttpResponse
from django.utils.safestring import SafeString
from django.utils.text import slugify
from markdown_it import MarkdownIt

from dashboard.views.base import page, show_page
from placement.services.base.access import Actor

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the manual inside the dashboard package.
_FOLDER = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parent / "docs"
GUIDES = (
    "tutorial",
    "prove-a-cluster",
    "fix-through-git",
    "gate-pull-requests",
    "size-for-an-outage",
    "run-in-production",
)


@cache
def _titles() -> dict[str, str]:
    """Returns each topic's title: the guides, the concepts, and then the reference in the order of its titles."""
    titles = {file.stem: file.read_text("utf-8").partition("\n")[0].lstrip("# ") for file in _FOLDER.glob("*.md")}
    topics = (*GUIDES, "concepts", *sorted(titles, key=titles.__getitem__))
    return {topic: titles[topic] for topic in topics}


@cache
def _rendered(topic: str) -> SafeString:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    # The first three tokens are the title, which the page shows itself.
    tokens = markdown.parse((_FOLDER / f"{topic}.md").read_text("utf-8"))[3:]
    for position, token in enumerate(tokens):
        if token.type == "heading_open":
            token.attrSet("id", slugify(tokens[position + 1].content))
        for child in token.children or ():
            if child.type == "link_open":
                child.attrSet("href", re.sub(r"^([\w-]+)\.md", r"../\1/", str(child.attrGet("href"))))
    html = markdown.renderer.render(tokens, markdown.options, {})
    # What scrolls sideways must be within the keyboard's reach.
    return SafeString(html.replace("<pre>", '<pre tabindex="0">').replace("<table>", '<table tabindex="0">'))


@page("GET")
def show(request: HttpRequest, actor: Actor, topic: str) -> HttpResponse:
    if topic not in _titles():
        raise Http404
    return show_page(
        request,
        actor,
        "manual/show.html",
        None,
        topics=_titles(),
        topic=topic,
        title=_titles()[topic],
        text=_rendered(topic),
    )
