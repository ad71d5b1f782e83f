# Needs only Python 3.11+ and make. uv goes into .tools, and the locked packages into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --frozen

.PHONY: demo test test-benchmarks test-clients test-stateful lint openapi

demo: $(UV)
	$(RUN) --no-dev treestill demo $(ARGS)

# The source is compiled first, so that the tests' many processes do not each do it. tests/conftest.py sees to the kernels.
test: $(UV)
	$(RUN) python -m compileall -q core service migrations
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(RUN) pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# The benchmarks that run beside a peer, at a tiny size. `make test` has the others. One needs R with partykit.
test-benchmarks: $(UV)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(RUN) --group benchmarks pytest tests/benchmarks/check_with_peers.py $(ARGS)

# KServe needs an older pandas than ours, so uv gives each client an environment of its own.
test-clients: $(UV)
	$(RUN) pytest tests/clients/check_clients.py $(ARGS)

test-stateful: $(UV)
	$(RUN) pytest tests/clients/check_sequences.py $(ARGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports --no-cache

openapi: $(UV)
	$(RUN) python -m treestill_service._app.spec > openapi/openapi.json

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
