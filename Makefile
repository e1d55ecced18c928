# Each target sets up what it needs, in a virtual environment inside the checkout.
PYTHON ?= python3
# The lowest Python that is supported, and the only one for Flink. pyenv offers it only when it is named.
OLDEST_PYTHON ?= PYENV_VERSION=3.13 python3.13
BIN := .venv/bin
# More than the cores, as many tests wait for a process or a timer.
TEST_PROCESSES ?= $(shell echo $$(($$(nproc) + 2)))

.PHONY: demo test lint test-serving test-flink test-minimums

demo: .venv/installed
	$(BIN)/streamdet demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Makes the install that only serves, with and without numba, checks its size and runs the main job in it.
test-serving: .venv/installed-dev
	$(BIN)/pytest tests/deploy/serving_install.py

# Needs Java 17. Flink pins its own NumPy, and pip resolves those pins only in a single command.
test-flink: .venv-flink/installed
	.venv-flink/bin/pytest tests/plugins/test_flink.py

# The main job on the lowest Python, and the lowest release of each dependency.
# Another release of numba would replace the machine code that is cached in the checkout.
test-minimums: export NUMBA_CACHE_DIR := $(CURDIR)/.venv-minimums/numba
test-minimums:
	$(OLDEST_PYTHON) -m venv --clear .venv-minimums
	$(PYTHON) .ci/minimums.py mqtt river cvxpy > .venv-minimums/lowest.txt
	.venv-minimums/bin/pip install --quiet --constraint .venv-minimums/lowest.txt pytest psutil pandas scikit-learn \
		--editable '.[mqtt,river,cvxpy]'
	.venv-minimums/bin/pytest tests/end_to_end/test_main_job.py tests/end_to_end/test_tutorial.py tests/plugins/test_mqtt.py \
		tests/plugins/test_river.py tests/fitting/programs/test_guarantees.py tests/fitting/programs/test_wasserstein.py \
		streamdet/fitting/programs

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv-flink/installed: pyproject.toml
	$(OLDEST_PYTHON) -m venv .venv-flink
	.venv-flink/bin/pip install --quiet 'apache-flink~=2.4.0' pytest psutil --editable .
	touch $@
