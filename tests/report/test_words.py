"""The names of a user's columns reach the title, the sentences and the axes, and survive saving."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayes_ppl as bp
from bayes_ppl.io.binding import bind
from bayes_ppl.io.checking import gather
from bayes_ppl.io.reader import read_table
from bayes_ppl.io.results.folder import write_folder
from bayes_ppl.io.results.saved import result_files
from bayes_ppl.report.index import index, index_above


@pytest.fixture(scope="module")
def nile():
    return bind(bp.ChangePoint, read_table(bp.data.path("nile")), {"x": ["FLOW"], "time": ["year"]}, {})


def test_a_files_columns_name_the_report_and_are_saved(nile, tmp_path):
    record = gather(nile, 0, ())
    assert record.title == "Change Point model of flow, by year"
    loaded = bp.load(write_folder(tmp_path, result_files(record)))
    assert loaded.model.headings == {"x": "flow", "time": "year"}
    assert not loaded.notes


def test_the_change_is_plotted_by_year(nile):
    figures = bp.figures(nile.solve())
    panel = figures["posterior"].figure.axes[0]
    assert figures["series"].alt.endswith("Chart of flow; probability of a change against year")
    assert nile.solve().findings()[0].startswith("Strong evidence of a change in flow, most probably")
    assert panel.get_xlabel() == "first year after the change"
    rows, chances = next(line for line in panel.lines if line.get_label() == "exact posterior").get_data()
    years = [float(tick.get_text()) for tick in panel.get_xticklabels()]
    assert np.interp(rows[np.nanargmax(chances)], panel.get_xticks(), years) == 1899


def test_times_with_many_digits_are_written_out():
    model = bp.ChangePoint(x=np.arange(20.0) % 3, time=20240101 + np.arange(20), rivals=False)
    axis = bp.figures(model.solve())["series"].figure.axes[1].xaxis
    assert "20240110" in [tick.get_text() for tick in axis.get_ticklabels()]


@pytest.mark.parametrize(
    ("column", "heading"),
    [
        (pd.Series([1.0, 2, 4], name="mass"), "mass"),
        (pl.Series("mass", [1.0, 2, 4]), "mass"),
        (xr.DataArray([1.0, 2, 4], name="mass", attrs={"units": "kg"}), "mass (kg)"),
        (pd.Series([1.0, 2, 4], name=0), "x"),
        ([1.0, 2, 4], "x"),
    ],
)
def test_a_frames_column_brings_its_name(column, heading):
    model = bp.Gaussian(x=column)
    assert model.called("x") == model.replace(prior_mean=1).called("x") == heading


def test_sentences_and_predictive_checks_use_the_columns_name():
    model = bp.LogNormal(x=pd.Series(np.arange(30.0) % 7 + 1, name="wait (s)"))
    assert all("wait (s)" in sentence for sentence in model.solve().findings())
    assert "wait (s) against" in bp.figures(bp.ppc(model, engine="exact", seed=0))["predictive-data"].alt


def test_sentences_hold_six_significant_figures():
    assert not re.search(r"\d{7}", str(bp.Gaussian(x=[1.0, 2, 4]).solve()).replace(".", ""))


def test_an_index_names_the_times_and_any_heading_can_be_given():
    model = bp.ChangePoint(x=pd.Series([1.0, 2, 8, 9], pd.Index([1990, 1991, 1992, 1993], name="year")))
    assert model.with_headings(x="rain (mm)").headings == {"time": "year", "x": "rain (mm)"}
    assert model.headings == {"time": "year"}
    with pytest.raises(bp.InputError, match="rain"):
        model.with_headings(rain="x")


def test_a_redrawn_report_links_only_to_an_index_that_lists_it(tmp_path):
    (tmp_path / "index.html").write_text(
        index([(gather(bp.BetaBinomial.example(), 0, ()), "a b/report.html")])
    )
    assert (index_above(tmp_path / "a b"), index_above(tmp_path / "other")) == ("../index.html", None)
