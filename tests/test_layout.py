"""The rules of the layout that import-linter does not hold."""

import graphlib
import inspect
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import grimp
import pytest

import bayes_ppl as bp
from bayes_ppl.models import registry

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("bayes_ppl", include_external_packages=True, cache_dir=None)
    return {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}


def test_no_file_imports_another_in_a_circle(imports):
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("bayes_ppl.core.model") < order.index("bayes_ppl.checks.compare")


def test_every_library_that_is_imported_is_declared(imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        line for extra in ("numpyro", "stan", "languages") for line in project["optional-dependencies"][extra]
    ]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"] + extras} | {"distributed"}
    providers = metadata.packages_distributions()
    for name in {name.partition(".")[0] for name in imports} - {"bayes_ppl", *sys.stdlib_module_names}:
        assert {each.lower().replace("_", "-") for each in providers.get(name, [name])} & declared, name


def test_the_registry_holds_every_public_model_under_its_own_name():
    public = [getattr(bp, name) for name in bp.__all__]
    models = [
        c for c in public if inspect.isclass(c) and issubclass(c, bp.Model) and not inspect.isabstract(c)
    ]
    assert {c.name: c.__name__ for c in models if c is not bp.PriorMixture} == registry.CATALOGUE


def test_a_model_of_ones_own_joins_the_registry_but_takes_no_catalogue_name(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    mine = bp.models.register(type("MyCoin", (bp.BetaBinomial,), {}))
    assert bp.models.find("my-coin") is mine
    with pytest.raises(bp.InputError, match="name of its own"):
        bp.models.register(type("BetaBinomial", (bp.BetaBinomial,), {}))
    with pytest.raises(bp.InputError, match="must define"):
        bp.models.register(type("Empty", (bp.Model,), {}))


def test_the_manual_lists_each_distribution_with_its_parameters():
    page = (ROOT / "docs" / "distributions.md").read_text()
    listed = {name: re.findall(r"[a-z_]+", text) for name, text in re.findall(r"\| `(\w+)` \| `(.*?)`", page)}
    assert listed == {
        name: list(inspect.signature(getattr(bp.distributions, name)).parameters)
        for name in bp.distributions.__all__
    }
