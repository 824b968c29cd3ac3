PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all check wheel-test lowest conformance bench constraints

demo: .venv/.installed
	$(BIN)/truetwin demo --out truetwin-demo --force
	$(BIN)/truetwin tour --out truetwin-tour --force

PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
test: .venv/.installed-dev .venv/mujoco-3.11
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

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

# Runs tests that use every dependency, at the lowest version that pyproject.toml allows. The agent's
# packages come second, because they need a newer pydantic than the rest does.
LOWEST_TESTS := $(patsubst %,tests/logs/test_%.py,droid footage hub lerobot lerobot_writer ros video) \
  tests/tasks/test_annotate.py tests/commands/test_inspect.py \
  tests/commands/test_view.py::test_only_its_own_page_may_connect \
  tests/commands/test_commands.py::test_the_report_is_one_offline_file_in_which_names_stay_text \
  tests/commands/test_commands.py::test_the_environment_passes_gymnasiums_checker_and_draws_a_new_arm_each_reset \
  tests/commands/test_commands.py::test_help_loads_no_heavy_package \
  tests/forecast/test_forecast.py::test_the_copied_trees_predict_as_scikit_learn_does \
  tests/tasks/test_imitate.py::test_a_policy_learns_a_planted_law_in_its_datasets_own_units \
  tests/core/test_machine_code.py::test_swapped_files_are_caught \
  tests/core/test_pool.py::test_ray_gives_the_same_results_though_workers_are_killed
LOWEST_AGENT_TESTS := tests/explore/test_mcp.py::test_a_slip_in_a_plan_costs_no_step \
  tests/explore/test_language_model.py::test_a_run_of_format_1_goes_on_with_its_conversation_and_its_model
lowest:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	"$$scratch/bin/pip" install --quiet uv; \
	add() { "$$scratch/bin/uv" pip install --quiet --python "$$scratch" "$$@"; }; \
	add_lowest() { add --resolution lowest-direct --only-binary :all: --requirement pyproject.toml "$$@"; }; \
	add_lowest $(patsubst %,--extra %,cluster hub imitate ros); \
	add --editable . pytest hypothesis; \
	"$$scratch/bin/python" -m pytest --quiet $(LOWEST_TESTS); \
	add_lowest --extra agent; \
	"$$scratch/bin/python" -m pytest --quiet $(LOWEST_AGENT_TESTS)

# The real LeRobot reads what truetwin records, drives mock servos for it, and runs in its twin. It
# needs Python 3.12 and torch, which micromamba installs in .conformance, unless LEROBOT_PYTHON names a Python that
# has LeRobot and truetwin already.
LEROBOT_PYTHON ?= .conformance/bin/python
MAMBA ?= micromamba
conformance: .venv/.installed-dev $(if $(filter .conformance/%,$(LEROBOT_PYTHON)),.conformance/.installed)
	set -e; cache=$$(mktemp -d); trap 'rm -rf "$$cache"' EXIT; \
	HF_HOME="$$cache" HF_HUB_OFFLINE=1 HF_DATASETS_DISABLE_PROGRESS_BARS=1 TQDM_DISABLE=1 SVT_LOG=1 \
	$(LEROBOT_PYTHON) tests/conformance/check.py $(BIN)/python 2> "$$cache/log" \
	  || { tail -n 50 "$$cache/log" >&2; exit 1; }; \
	HF_HOME="$$cache" HF_HUB_OFFLINE=1 $(LEROBOT_PYTHON) tests/conformance/play.py; \
	HF_HOME="$$cache" HF_HUB_OFFLINE=1 $(LEROBOT_PYTHON) tests/conformance/simulate.py

.conformance/.installed: tests/conformance/requirements.txt pyproject.toml
	rm -rf .conformance
	$(MAMBA) create --yes --quiet --prefix "$(CURDIR)/.conformance" --channel conda-forge \
	  python=3.12 pip pytorch-cpu 'torchvision=*=cpu*' 'torchcodec=*=cpu*'
	.conformance/bin/python -m pip install --quiet --requirement $< --editable '.[lerobot]'
	.conformance/bin/python -m pip check
	touch $@

bench: .venv/.installed-dev
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	set -e; for name in kernel sage splits refitting other_arms scenes safety reading cameras faults discovery backlash probing forecasting control compensation \
	    replays transfer expansion recording skills variety environments prediction courier tabletops other_worlds tracker; do \
	  $(BIN)/python -m benchmarks.$$name; done

constraints:
	$(BIN)/pip freeze --exclude-editable | grep '==' > constraints.txt

# Exports for mjlab are loaded in the MuJoCo that it pins.
.venv/mujoco-3.11: | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --target $@ mujoco==3.11.0

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[imitate]'
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed
