PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check wheel-test conformance bench constraints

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

# The real LeRobot reads what truetwin records, and drives mock servos for it. It needs Python 3.12
# and torch, which micromamba installs in .conformance, unless LEROBOT_PYTHON names a Python that
# has LeRobot and truetwin already.
LEROBOT_PYTHON ?= .conformance/bin/python
MAMBA ?= micromamba
conformance: .venv/.installed-dev $(if $(filter .conformance/%,$(LEROBOT_PYTHON)),.conformance/.installed)
	set -e; cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; \
	HF_HOME="$$cache" HF_HUB_OFFLINE=1 HF_DATASETS_DISABLE_PROGRESS_BARS=1 TQDM_DISABLE=1 SVT_LOG=1 \
	$(LEROBOT_PYTHON) tests/conformance/check.py $(BIN)/python 2> "$$cache/log" \
	  || { tail -n 50 "$$cache/log" >&2; exit 1; }; \
	HF_HOME="$$cache" HF_HUB_OFFLINE=1 $(LEROBOT_PYTHON) tests/conformance/play.py

.conformance/.installed: tests/conformance/requirements.txt pyproject.toml
	rm -rf .conformance
	$(MAMBA) create --yes --quiet --prefix "$(CURDIR)/.conformance" --channel conda-forge \
	  python=3.12 pip pytorch-cpu 'torchvision=*=cpu*' 'torchcodec=*=cpu*'
	.conformance/bin/python -m pip install --quiet --requirement $< --editable '.[lerobot]'
	.conformance/bin/python -m pip check
	touch $@

bench: .venv/.installed-dev
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	set -e; for name in kernel sage other_arms scenes safety reading discovery probing forecasting control compensation \
	    expansion recording imitation courier tabletops; do \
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
