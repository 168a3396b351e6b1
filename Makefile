# Every target first installs what it needs into .venv, with the first Python 3.12 or newer that it finds.
PYTHON ?= $(shell for p in python3.12 python3.13 python3.14 python3; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
OUT ?= out/demo
# Tests and long runs use a process for each core, so each process keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test install lint catalogue slow sweep analyses benchmarks site

demo: install
	$(BIN)/bayes-ppl demo --out $(OUT)

test: .venv/has-dev
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

install: .venv/has-package

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every model in the catalogue, compiled and sampled once; or those that MODELS selects, as `pytest -k` does.
catalogue: .venv/has-dev
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 -m catalogue -k "$(MODELS)"

# The tests that take seconds each, NumPyro's among them, and Stan's if CMDSTAN is set. CI runs them all.
slow: .venv/has-languages
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m slow

# The tests that are too slow for every run: each model sampled, over many seeds.
sweep: .venv/has-dev
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m sweep

analyses: install
	$(BIN)/python -m analyses

benchmarks: .venv/has-peers
	$(BIN)/python -m benchmarks

# The manual as a site, in out/site/html. It runs the tutorial, and fails on any warning.
site: .venv/has-docs
	$(ONE_THREAD) $(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . out/site/html

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.12 or newer is needed; name it with: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

EXTRAS_package := .
EXTRAS_dev := .[dev]
EXTRAS_languages := .[dev,languages]
EXTRAS_docs := .[docs]
EXTRAS_peers := .[dev,peers]

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '$(EXTRAS_$*)'
	$(BIN)/python -m compileall -q bayes_ppl
	@touch $@
