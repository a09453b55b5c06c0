# Each target works alone on a machine with Python 3.11+ and make.
export PATH := $(CURDIR)/.tools/bin:$(PATH)
PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/uv/bin/uv)
RUN := $(UV) run --frozen

.PHONY: demo test lint faults servers uv

demo: $(UV)
	$(RUN) --no-dev rnmf demo

# The kernels are compiled first, once, or every test process would compile its own.
test: lint servers
	$(RUN) python -c "from rnmf.fitting.solve import warm_up; warm_up()"
	$(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

faults: servers
	$(RUN) python -m tests.faults --jobs 200 --faults 50

servers: $(UV)
	$(RUN) .ci/install-servers

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv \
		|| $(PYTHON) -m pip install --quiet --upgrade --target .tools/uv uv \
		|| { echo "Install uv, or Python's venv or pip (on Debian, python3-venv)." >&2; exit 1; }
