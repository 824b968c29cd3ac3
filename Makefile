PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check wheel-test bench constraints

demo: .venv/.installed
	$(BIN)/truetwin demo --out truetwin-demo --force

test: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the built wheel in a clean environment outside the checkout, and runs the demo there.
wheel-test: .venv/.installed-dev
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --wheel --outdir "$$scratch"; \
	$(PYTHON) -m venv "$$scratch/env"; \
	"$$scratch/env/bin/pip" install --quiet --constraint constraints.txt "$$scratch"/*.whl; \
	cd "$$scratch"; TRUETWIN_CACHE="$$scratch/cache" env/bin/truetwin demo; \
	test -s truetwin-demo/report.html

bench: .venv/.installed-dev
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	set -e; for name in kernel sage other_arms reading discovery probing forecasting control compensation; do \
	  $(BIN)/python -m benchmarks.$$name; done

constraints:
	$(BIN)/pip freeze --exclude-editable | grep '==' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed
