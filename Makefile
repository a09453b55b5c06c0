# Each target works alone on a machine with Python 3.11+ and make.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/uv/bin/uv)
RUN := $(UV) run --frozen
WARM_UP := from rnmf.fitting.solve import warm_up; warm_up()
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-lowest lint faults servers uv

demo: $(UV)
	$(RUN) --no-dev rnmf demo

# The kernels are compiled first, once, or every test process would compile its own.
test: lint servers
	$(RUN) python -c "$(WARM_UP)"
	$(RUN) $(PYTEST) $(PYTEST_FLAGS)

# The same tests, with each dependency at the lowest version that pyproject.toml allows.
LOWEST := .tools/lowest
test-lowest: export NUMBA_CACHE_DIR := $(CURDIR)/$(LOWEST)/kernels
test-lowest: servers
	$(UV) venv --clear $(LOWEST)
	$(UV) pip install --python $(LOWEST) --resolution lowest-direct --editable '.[sklearn]'
	$(UV) pip freeze --python $(LOWEST) --exclude-editable > $(LOWEST)/versions.txt
	$(UV) pip install --python $(LOWEST) --group dev --override $(LOWEST)/versions.txt
	$(LOWEST)/bin/python -c "$(WARM_UP)"
	$(LOWEST)/bin/$(PYTEST) -W ignore::DeprecationWarning $(PYTEST_FLAGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) mypy --platform win32 --cache-dir .mypy_cache/windows --package rnmf
	$(RUN) lint-imports

faults: servers
	$(RUN) python -m tests.faults --jobs 200 --faults 50

servers: $(UV)
	$(RUN) .ci/install-servers

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .tools/uv uv \
		|| { echo "Install uv, or Python's venv or pip (on Debian, python3-venv)." >&2; exit 1; }
