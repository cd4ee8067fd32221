import re
from pathlib import Path

import pytest

from dashboard import glossary

ROOT = Path(__file__).parents[3]
TOPICS = sorted(file.stem for file in (ROOT / "docs").glob("*.md"))


@pytest.fixture
def pages(sign_in):
    client = sign_in()
    return {topic: client.get(f"/manual/{topic}/").context["text"] for topic in TOPICS}


def test_every_link_in_the_manual_leads_somewhere(pages):
    broken = []
    for topic, text in pages.items():
        for link in re.findall(r'(?:href|src)="(?!https://)([^"]*)"', text):
            target, _, anchor = link.partition("#")
            page = pages.get(target.removeprefix("../").removesuffix("/") or topic)
            if page is None or (anchor and f'id="{anchor}"' not in page):
                broken.append((topic, link))
    assert broken == []


def test_every_finding_code_has_a_section_for_the_pages_to_link_to(pages):
    assert set(re.findall(r'<h3 id="([\w-]+)">', pages["findings"])) == set(glossary.FINDING_TITLES)


def test_the_readme_lists_every_page():
    assert sorted(set(re.findall(r"\(docs/([\w-]+)\.md", (ROOT / "README.md").read_text()))) == TOPICS


def test_an_unknown_topic_is_not_found(sign_in):
    assert sign_in().get("/manual/README/").status_code == 404
