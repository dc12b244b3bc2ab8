PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo bench gpu-kit gpu-check test test-slow test-gpu test-cluster drill lint docs

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python sweep/run.py search_spaces/dropout.yaml --demo --out runs/demo

bench: install
	$(BIN)/python -m benchmarks.speed $(BENCH)

gpu-kit: install
	$(BIN)/python -m benchmarks.gpu_check.kit $(KIT)

# It installs nothing, since a GPU host may have no network.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check $(CHECK)

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 -m slow
	$(MAKE) test-cluster

test-gpu: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist load -m gpu

test-cluster: install
	unshare --pid --net --mount-proc --kill-child $(BIN)/python -m pytest -m cluster -s tests/sweep/cluster/test_cluster.py

drill: install
	$(BIN)/python -m pytest -m drill -s

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m ssl_lib.config.reference > docs/settings.md
