import pytest

from bayes_ppl.core.table import Table
from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.style import Captioned, canvas
from bayes_ppl.report.page import Answer, Page

LABELS = ["<b>x</b>", "$5 or $6", "[red]", "a/b", "=1+1", '"quoted" & </script>', "{{ 7 * 7 }}", "Zoë 東京"]
PHONE, DESKTOP = 360, 1280


def every_block(label):
    page = Page(label, label)
    page.answers([Answer(label, label, [label], "good")])
    page.entry(label, label, [label], [])
    page.heading(label)
    page.subheading(label)
    page.text(label)
    page.bullets([label])
    page.facts({label: label})
    page.table(Table({label: [label], "other": [label]}, notes=[label]), label)
    figure, (axes,) = canvas(size=(7, 1))
    axes.set_title(literal(label))
    page.figure(Captioned(label, figure, label))
    return page


def test_labels_stay_text_in_every_block(browse):
    places = "title, h1, h2, h3, p, li, dt, dd, th:first-child, td, figcaption"
    label = " ".join(LABELS)
    shown = browse(every_block(label).html(), PHONE)
    assert shown.locator(places).all_text_contents() == [label] * 20
    assert shown.locator("b, script").count() == 0


def test_a_panel_runs_its_script_on_data_that_stay_text(browse):
    page = Page("Panel")
    page.panel(
        "<output></output>",
        script="""const words = JSON.parse(document.getElementById("words").textContent);
        document.querySelector("output").textContent = words.join("|");""",
        style="output { display: block; }",
        data={"words": LABELS},
    )
    output = browse(page.html()).locator("output")
    assert output.text_content() == "|".join(LABELS)
    assert output.evaluate("element => getComputedStyle(element).display") == "block"


def test_maths_is_typeset_and_its_text_stays_text(browse):
    page = Page("Maths")
    page.maths([r"\theta \sim \frac{a}{b}", r"\text{<b>x</b>} < \text{a\_b}", r"\left( <b>"])
    shown = browse(page.html())
    above, below = (part.bounding_box() for part in shown.locator("mfrac > *").all())
    assert above["y"] + above["height"] <= below["y"]
    assert shown.locator("mo").first.text_content() == "\N{TILDE OPERATOR}"
    assert shown.locator("mtext").all_text_contents() == ["<b>x</b>", "a_b", r"\left( <b>"]


def test_wide_content_scrolls_within_a_phone_and_a_tap_enlarges_a_figure(browse):
    page = every_block("w" * 300)
    page.table(Table({f"column {i}": [1.5] * 2000 for i in range(20)}))
    page.maths([" + ".join("x" * 80)])
    shown = browse(page.html(), PHONE)
    assert shown.get_by_text("1,000 more rows").count() == 1
    image = shown.locator("img")
    assert image.bounding_box()["width"] < PHONE
    image.click()
    assert image.bounding_box()["width"] > 2 * PHONE
    assert shown.evaluate("document.documentElement.scrollWidth") == PHONE


@pytest.mark.parametrize(
    ("markup", "problem"),
    [
        ("<script>console.error('planted')</script>", "console error: planted"),
        ("<script>undefined_name</script>", "script error"),
        ("<img src='absent.png'>", "request for"),
        ("<div style='width: 2000px'>wide</div>", "wider than"),
    ],
)
def test_the_browser_fixture_notices_planted_problems(browse, markup, problem):
    browse(f"<!doctype html>{markup}", DESKTOP)
    assert any(problem in each for each in browse.problems)
    browse.problems.clear()
