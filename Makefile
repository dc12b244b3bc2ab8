PYTHON ?= python3
BIN := .venv/bin
CLUSTER ?= cluster.yaml
ISOLATED := unshare --pid --net --mount-proc --kill-child

.PHONY: install demo up bench gpu-kit gpu-check test test-slow test-gpu test-cluster drill drill-cluster lint docs

install: .venv/installed cluster.env

# Tests compare with Cityscapes' scripts, whose dependencies include the obsolete `typing` backport.
# ImageNet-C's library asks for the OpenCV with windows, which does not load without libGL.
.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	$(BIN)/python -m pip install --no-deps "cityscapesscripts>=2.3,<3" pyquaternion
	$(BIN)/python -c "import cv2" 2>/dev/null || $(BIN)/python -m pip install --force-reinstall --no-deps \
		$$($(BIN)/python -m pip list --format=freeze | sed -n 's/^opencv-python==/opencv-python-headless==/p')
	touch $@

# `ray up` needs this file, and looks for it only once the head has been launched.
cluster.env:
	umask 077; echo "# SSL_SWEEP_STORAGE=s3://my-bucket/ssl-sweep  # see docs/clusters.md" > $@

demo: install
	$(BIN)/python sweep/run.py search_spaces/dropout.yaml --demo --out runs/demo

up: install
	$(BIN)/python -m sweep.cluster.mounts $(CLUSTER)
	$(BIN)/ray up $(CLUSTER)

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
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 -m "slow and not drill"
	$(MAKE) test-cluster

test-gpu: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist load -m gpu

test-cluster: install
	$(ISOLATED) $(BIN)/python -m pytest -m "cluster and not drill" -s tests/sweep/cluster/test_cluster.py

drill: install
	$(BIN)/python -m pytest -m "drill and not cluster" -s
	$(MAKE) drill-cluster

drill-cluster: install
	$(ISOLATED) $(BIN)/python -m pytest -m "cluster and drill" -s tests/sweep/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m ssl_lib.config.reference > docs/settings.md
