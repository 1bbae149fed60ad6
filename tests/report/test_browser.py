"""Each form's report in a real browser: on a phone, and on paper."""

import re
from io import BytesIO
from unicodedata import normalize

import pytest
from pypdf import PdfReader

from tests.defs.test_ui import CHROMIUM, FLAGS, pytestmark  # noqa: F401
from tests.report.releases import FORMS, GROUPS, released, travellers

# What sticks out of the page, of its own cell or of its drawing; and legends that lie on the data.
FAULTS = """() => {
  const box = each => each.getBoundingClientRect(), all = selector => [...document.querySelectorAll(selector)];
  const past = (a, b) => a.width > 0 && (a.left < b.left - 1 || a.right > b.right + 1);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const cut = [
    ...all("main *:not(svg *)").filter(each => past(box(each), box(document.body))),
    ...all("td, th, dd, p, pre, h1").filter(each => each.scrollWidth > each.clientWidth + 1),
    ...all("table").filter(each => past(box(each), box(each.parentElement))),
    ...all("svg text").filter(each => past(box(each), box(each.closest("figure > svg")))),
  ];
  const covering = all(".key").filter(key =>
    [...key.closest("svg").querySelectorAll(".data, svg > rect")].some(data => meet(box(key), box(data))));
  return [...cut, ...covering].map(each => each.outerHTML.slice(0, 120));
}"""
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")].map(
  text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.mark.parametrize("form", [*FORMS, "blocked"])
def test_nothing_is_cut_off_on_a_phone_and_every_sheet_of_a4_stands_alone(browser, scene, form):
    if form == "blocked":
        assert scene.extract(travellers(*GROUPS)).run() == "blocked"
    scene, outcome = (scene, "Blocked") if form == "blocked" else (released(form), "Passed")
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_content(scene.report)
    assert page.evaluate(FAULTS) == [] and page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(SMALLEST_TEXT) >= 9
    assert page.locator("table").count() == page.locator("table > thead").count()

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1_000})  # A4, less its margins
    assert page.evaluate(FAULTS) == []
    # With rows this tall, the table of attackers must run over a page.
    page.add_style_tag(content="td.who { height: 70mm }" * (form == "blocked") + " ")
    sheets = PdfReader(BytesIO(page.pdf(prefer_css_page_size=True))).pages
    assert {(round(sheet.mediabox.width), round(sheet.mediabox.height)) for sheet in sheets} == {(595, 842)}
    texts = [re.sub(r"\s", "", normalize("NFKC", sheet.extract_text())) for sheet in sheets]
    assert len(texts) > 1 and all(f"{outcome}·{scene.key}" in text for text in texts)
    assert "Signature" in texts[-1]
    if form == "blocked":
        with_rows = [text for text in texts if "needs20Meanrisk" in text]
        assert len(with_rows) > 1 and all("SomeonewhoResultFound" in text for text in with_rows)
