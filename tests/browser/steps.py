"""What a person does on a page, and what every page owes them."""

import json
import os
import re
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

from placement.sandbox import manifests

# Zones as a cloud names them, which take more room than letters do.
A, B, C = (f"ap-southeast-1{letter}" for letter in "abc")
WIDE, NARROW = 1280, 390
# Each theme and each width once. A picture is still taken of all four.
AUDITED = [("dark", NARROW), ("light", WIDE)]
ONLY_PICTURED = [("light", NARROW), ("dark", WIDE)]
_SERIOUS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  const serious = violations.filter((each) => ["serious", "critical"].includes(each.impact));
  return serious.map((each) => [each.id, each.nodes[0].html]);
}"""

# Headers and zone names with a word that is broken across lines or cut off.
_BROKEN_WORDS = """() => {
  const broken = [];
  for (const cell of document.querySelectorAll("th, .zone-name")) {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      if (texts.currentNode.parentElement.closest(".unseen")) continue;
      for (const word of texts.currentNode.data.matchAll(/\\S+/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1 || cell.scrollWidth > cell.clientWidth + 1) broken.push(word[0]);
      }
    }
  }
  return broken;
}"""
_PUSHED_OUT = """() => [...document.querySelectorAll(".scroll")]
  .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText.slice(0, 60))"""


def cloud_nodes(zones=(A, B, C), per_zone=2):
    """Named a1, a2, b1 and so on, by their zone's last letter."""
    return [manifests.node(f"{zone[-1]}{number}", zone) for zone in zones for number in range(1, per_zone + 1)]


def open_dashboard(page, product, **options):
    product.serve(**options)
    page.goto(product.link)


def open_import(page, product, tmp_path, objects, name="saved"):
    (tmp_path / "cluster.json").write_text(json.dumps(objects))
    product.run("cluster", "import", name, tmp_path / "cluster.json")
    open_dashboard(page, product)


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text).first


def inspect(page, *, extreme_names=False):
    """Fails if the page scrolls sideways or has a serious axe finding. SCREENSHOTS=DIR keeps pictures of it.

    Unless its names are extreme, it also fails on a broken header, or a table that does not fit a laptop's screen.
    """
    page.wait_for_load_state()
    folder = os.environ.get("SCREENSHOTS")
    test = re.search(r"::test_(\w{1,24})", os.environ["PYTEST_CURRENT_TEST"])[1]
    name = f"{test}-{len(list(Path(folder).glob(f'{test}-*'))) // 4:02}" if folder else ""
    page.evaluate(Axe().axe_script)
    for theme, width in ONLY_PICTURED * bool(folder) + AUDITED:
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 900})
        if folder:
            page.screenshot(path=Path(folder) / f"{name}-{theme}-{width}.png", full_page=True, caret="initial")
        if (theme, width) in AUDITED:
            assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
            assert not (serious := page.evaluate(_SERIOUS)), (serious, page.url, theme, width)
            if not extreme_names:
                assert not (broken := page.evaluate(_BROKEN_WORDS)), (broken, page.url, width)
                assert width == NARROW or not (cut := page.evaluate(_PUSHED_OUT)), (cut, page.url)
