"""Reports in Chromium and Firefox: Back, reload, print and a phone's width."""

import numpy as np
import pandas as pd
import pypdfium2
import pytest

import bayes_ppl as bp
from analyses import toy_corpora
from bayes_ppl.decisions import evaluate
from bayes_ppl.io.checking import gather
from bayes_ppl.naive_bayes import TextNB
from bayes_ppl.plots.groups import forest
from bayes_ppl.plots.style import Captioned, canvas
from bayes_ppl.report import classifier
from bayes_ppl.report.index import INDEX, index
from bayes_ppl.report.page import MOST_ROWS, Page

pytestmark = pytest.mark.slow
PHONE, DESKTOP = 360, 1280
FITS = "document.documentElement.scrollWidth <= document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An index, a report of 71 groups, a classifier's page, and a page of two figures framed in magenta."""
    folder = tmp_path_factory.mktemp("pages")
    wards = [f"General Hospital of {i} County, Cardiac Unit" for i in range(71)]
    deaths = pd.Series(np.random.default_rng(0).binomial(40, 0.2, 71), name="deaths")
    model = bp.HierarchicalBinomial(successes=deaths, trials=[40] * 71, groups=wards)
    record = gather(model, 0, ())
    record.save(folder / "wards", index=INDEX)
    framed = Page("Framed")
    for drawn in forest(record.exact), Captioned("wide", canvas(size=(9, 2))[0], "Wider than the paper."):
        drawn.figure.set(edgecolor="magenta", linewidth=8)
        framed.figure(drawn)
    messages = toy_corpora.labelled({"spam": toy_corpora.SPAM, "ham": toy_corpora.HAM})
    pages = {
        "index": index([(record, "wards/report.html")]),
        "framed": framed.html(),
        "explorer": classifier.page(evaluate(TextNB(), *messages, calibration="platt", folds=2), []),
    }
    for name, html in pages.items():
        (folder / f"{name}.html").write_text(html, encoding="utf-8")
    return folder


def click(tab, selector):
    tab.run(f"document.querySelector('{selector}').click()")


def test_a_report_and_its_index_lead_to_each_other_and_back(tab, folder):
    tab.visit((folder / "index.html").as_uri())
    click(tab, "article a")
    tab.reach("wards/report.html")
    text = tab.run("document.body.innerText")
    assert "Hierarchical Binomial model of deaths" in text
    click(tab, "header a")
    tab.reach("index.html")
    for again in tab.back, tab.reload:
        again()
        tab.reach("wards/report.html")
        assert tab.run("document.body.innerText") == text
        assert tab.run(
            "[...document.images].every(image => image.naturalWidth > 0 && image.alt.includes(' '))"
        )


def test_each_table_links_to_its_file(tab, folder):
    tab.visit((folder / "wards" / "report.html").as_uri())
    links = tab.run("[...document.querySelectorAll('.file a')].map(a => a.getAttribute('href'))")
    assert sorted(links) == sorted(f"tables/{path.name}" for path in (folder / "wards" / "tables").iterdir())
    assert len(links) == tab.run("document.querySelectorAll('table').length")


def test_the_explorers_verdict_is_its_messages_after_back_and_reload(tab, folder):
    state = "['message', 'verdict', 'chance'].map(id => document.getElementById('explorer-' + id))"
    state += ".map(each => each.value ?? each.textContent)"
    tab.visit((folder / "explorer.html").as_uri())
    box = "document.getElementById('explorer-message')"
    tab.run(f"{box}.value = 'see you at lunch', {box}.dispatchEvent(new Event('input', {{bubbles: true}}))")
    before = tab.run(state)
    assert before[:2] == ["see you at lunch", "ham"]
    tab.visit((folder / "index.html").as_uri())
    for again in tab.back, tab.reload:
        again()
        tab.reach("explorer.html")
        assert tab.run(state) == before


@pytest.mark.parametrize("name", ["index.html", "wards/report.html", "explorer.html"])
def test_a_page_fits_a_phone_even_with_its_figures_enlarged(tab, folder, name):
    tab.resize(PHONE)
    tab.visit((folder / name).as_uri())
    assert tab.run("innerWidth") == PHONE
    assert tab.run(FITS)
    tab.run("document.querySelectorAll('figure img').forEach(image => image.click())")
    assert tab.run(f"[...document.images].every(image => image.width > {2 * PHONE})")
    assert tab.run(FITS)


def test_a_figure_prints_whole_on_one_sheet_even_after_a_click(tab, folder):
    tab.resize(DESKTOP)
    tab.visit((folder / "framed.html").as_uri())
    tab.run("document.querySelectorAll('figure img').forEach(image => image.click())")
    frames = 0
    for sheet in pypdfium2.PdfDocument(tab.pdf()):
        pixels = sheet.render(rev_byteorder=True).to_numpy()[..., :3].astype(int)
        ink = (pixels[..., [0, 2]].min(axis=-1) - pixels[..., 1]) > 100
        rows = np.flatnonzero(ink.any(axis=1))
        for part in filter(len, np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)):
            columns = np.flatnonzero(ink[part].any(axis=0))
            frame = ink[np.ix_(part, columns)]
            for side in frame[:2], frame[-2:], frame.T[:2], frame.T[-2:]:
                assert side.any(axis=0).mean() > 0.9
            frames += 1
    assert frames == 2


def test_a_printed_report_holds_the_rows_that_were_scrolled_out_of_sight(tab, folder):
    tab.visit((folder / "wards" / "report.html").as_uri())
    text = " ".join(sheet.get_textpage().get_text_range() for sheet in pypdfium2.PdfDocument(tab.pdf()))
    assert all(f"of {i} County" in " ".join(text.split()) for i in range(71))
    assert "Scroll the table" not in text


def test_a_table_that_is_cut_says_so_and_names_its_file():
    page = Page("Long")
    page.table(bp.Table({"row": range(MOST_ROWS + 1)}), file="tables/long.csv")
    assert "Of 1,001 rows, the first and last 500 are shown." in page.html()
    assert "Scroll the table" not in page.html()
    assert 'href="tables/long.csv"' in page.html()
