# Each target creates or updates the virtual environment that it needs. `make help` lists them.

PYTHON ?= python3
WORKERS ?= 2

BIN := .venv/bin
ANY_PYTHON := $(firstword $(wildcard $(BIN)/python) $(PYTHON))
INSTALL := -m pip install --quiet --disable-pip-version-check
PINNED := --constraint constraints.txt
CUDA := $(shell sh scripts/cuda-extra.sh .venv)
# Without a driver the benchmarks still compile the kernels, to count registers. PyTorch brings CUDA 13.
BENCH_CUDA := $(or $(shell sh scripts/cuda-extra.sh .venv-bench),cuda13)
CXX_SOURCES = $(shell find kernels tests benchmarks -name '*.cu' -o -name '*.cuh' -o -name '*.cpp' -o -name '*.h')

.PHONY: help demo test test-peers soak fuzz lint format stubs bench gpu-kit gpu-check gpu-tune package-check minimums-check image-check perf-analyzer-check constraints

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

demo: .venv/.has-boxsieve$(CUDA) ## serve a real tensor, print its detections and draw them
	@$(BIN)/python scripts/demo.py

test: .venv/.has-test ## run every test but those of tests/peers; ARGS goes to pytest
	$(BIN)/python -m scripts.warm_caches
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS)

test-peers: .venv-peers/.has-peers ## test a wheel beside torch, ultralytics and others (a download of several GB)
	.venv-peers/bin/python $(INSTALL) --force-reinstall --no-deps .
	.venv-peers/bin/python -m pytest tests/peers $(ARGS)

soak: .venv/.has-test ## kill, drain, flood and overload servers on loopback (5 minutes; needs nginx)
	$(BIN)/python -m tests.soak

fuzz: .venv/.has-fuzz ## fuzz the decoding of requests for 5 minutes; ARGS goes to libFuzzer
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: .venv/.has-lint .venv-protoc/.has-protoc ## check format, types, imports and the generated stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/lint-imports --no-cache
	.venv-protoc/bin/python protos/generate.py --check

format: .venv/.has-lint ## format the Python, CUDA and C++ code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

stubs: .venv-protoc/.has-protoc ## generate the stubs from the .proto files
	.venv-protoc/bin/python protos/generate.py

bench: .venv-bench/.has-peers$(BENCH_CUDA) ## benchmark beside the peers (a download of several GB)
	.venv-bench/bin/python -m benchmarks $(ARGS)

gpu-kit: ## gather the wheels that gpu-check needs on a machine with no network
	$(ANY_PYTHON) -m scripts.gpu_kit $(ARGS)

gpu-check: ## test, sanitize and benchmark on a real GPU (10 minutes; downloads nothing)
	$(ANY_PYTHON) -m scripts.gpu_check $(ARGS)

gpu-tune: ## find the kernels' best sizes on a real GPU (5 minutes; downloads nothing)
	$(ANY_PYTHON) -m scripts.gpu_check --only tune $(ARGS)

package-check: ## install from a wheel and from git, and call each installation
	PYTHON=$(PYTHON) sh scripts/package-check.sh

minimums-check: ## install the oldest allowed dependencies, and serve a frame
	PYTHON=$(PYTHON) sh scripts/minimums-check.sh

image-check: ## build the Dockerfile with buildah and call the image (as root)
	sh scripts/image-check.sh

perf-analyzer-check: .venv/.has-boxsieve$(CUDA) .venv-tools/.has-tools ## call a server with perf_analyzer and grpcurl
	$(BIN)/python -m scripts.perf_analyzer_check .venv-tools

constraints: ## pin the newest versions of every dependency
	PYTHON=$(PYTHON) sh scripts/pin.sh

.venv/pyvenv.cfg .venv-protoc/pyvenv.cfg .venv-bench/pyvenv.cfg .venv-peers/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("boxsieve needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D) || { rm -f $@; exit 1; }

.venv/.has-boxsieve$(CUDA): pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python $(INSTALL) $(PINNED) --editable '.$(CUDA:%=[%])'
	@touch $@

# The tests compile the kernels with CuPy's NVRTC, which needs no driver. --group needs pip 25.1.
.venv/.has-test .venv/.has-lint .venv/.has-fuzz: .venv/.has-%: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python $(INSTALL) 'pip>=25.1'
	$(BIN)/python $(INSTALL) $(PINNED) --editable '.[$(or $(CUDA),cuda12),otel]' --group $*
	$(if $(filter test,$*),$(BIN)/python $(INSTALL) --no-deps --group test-alone)
	@touch $@ .venv/.has-boxsieve$(or $(CUDA),cuda12)

.venv-peers/.has-peers: pyproject.toml constraints.txt | .venv-peers/pyvenv.cfg
	.venv-peers/bin/python $(INSTALL) 'pip>=25.1'
	.venv-peers/bin/python $(INSTALL) $(PINNED) '.$(if $(CUDA),[cuda13])' --group peers
	@touch $@

.venv-protoc/.has-protoc: protos/requirements.txt | .venv-protoc/pyvenv.cfg
	.venv-protoc/bin/python $(INSTALL) --requirement $<
	@touch $@

.venv-bench/.has-peers$(BENCH_CUDA): benchmarks/requirements.txt pyproject.toml | .venv-bench/pyvenv.cfg
	.venv-bench/bin/python $(INSTALL) --editable '.[$(BENCH_CUDA)]' --requirement $<
	@touch $@

# Needs micromamba. perf_analyzer is built for glibc 2.38, so a newer one is fetched to run it under.
.venv-tools/.has-tools: | .venv/pyvenv.cfg
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge grpcurl libstdcxx sysroot_linux-64=2.39
	$(BIN)/python $(INSTALL) --no-deps --platform manylinux_2_38_x86_64 --target $(@D)/wheel perf-analyzer==2.60.0
	@touch $@
