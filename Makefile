# Each target creates or updates the virtual environment that it needs. `make help` lists them.

PYTHON ?= python3
WORKERS ?= 2

BIN := .venv/bin
SITE := .venv/lib/python*/site-packages
ANY_PYTHON := $(firstword $(wildcard $(BIN)/python) $(PYTHON))
# Few of the files installed are ever imported, so each is compiled at its first import, and only then.
unexport PYTHONDONTWRITEBYTECODE
# The idle threads of NumPy and PyTorch spin, and would take the other tests' processor.
PYTEST := env OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist worksteal
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python
PINNED := --constraint constraints.txt
CUDA := $(shell sh scripts/cuda-extra.sh .venv)
# Without a driver the benchmarks still compile the kernels, to count registers. PyTorch brings CUDA 13.
BENCH_CUDA := $(or $(shell sh scripts/cuda-extra.sh .venv-bench),cuda13)
CXX_SOURCES = $(shell find kernels tests benchmarks examples -name '*.cu' -o -name '*.cuh' -o -name '*.c' -o -name '*.cpp' -o -name '*.h')
NATIVE := CMakeLists.txt $(wildcard $(addprefix kernels/boxsieve/native/,common/* cpu/* capi/* onnxruntime/*))
# Each environment keeps its build of the kernels. With CMake on the PATH, an editable one rebuilds them on import.
REBUILD_ON_IMPORT ?= $(shell command -v cmake)
BUILD = --no-build-isolation --config-settings=build-dir=$(1)/native --config-settings=cmake.define.BOXSIEVE_WERROR=ON
EDITABLE = $(call BUILD,$(@D)) --reinstall-package boxsieve $(if $(REBUILD_ON_IMPORT),--config-settings=editable.rebuild=true) --editable
unexport MAKEFLAGS  # Under --jobs, CMake's builds would look for a job server that they cannot reach.
WHEEL := build/wheel/boxsieve-*.whl
SANITIZE := -g1;-fsanitize=address,undefined;-fno-sanitize-recover=all
INSTRUMENTED = $(BIN)/cmake -S . -B $(1) -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python --log-level=WARNING \
	-DCMAKE_BUILD_TYPE=None -DCMAKE_RULE_MESSAGES=OFF '-DBOXSIEVE_INSTRUMENT=$(2)' && $(BIN)/cmake --build $(1) --parallel $(WORKERS)
# With the usual quarantine of freed memory, the tests spend half their time on NumPy's page faults.
SANITIZED = BOXSIEVE_TEST_KERNELS=build/$(if $(1),fuzzed,sanitized) \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:$(if $(1),verify_asan_link_order=0,quarantine_size_mb=16) \
	LD_PRELOAD="$(1) $$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)"

.PHONY: help demo quick test cuda-kernels wheel test-sanitized sanitized-kernels arm64-check test-peers soak fuzz embedding-check lint docs format stubs bench gpu-kit gpu-check gpu-tune package-check minimums-check image-check perf-analyzer-check constraints

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-20s %s\n", $$1, $$2 }' Makefile

demo: .venv/.has-boxsieve$(CUDA) ## serve a real tensor, print its detections and draw them
	@$(BIN)/python scripts/demo.py

quick: .venv/.has-test ## test the library and the main calls to a server, on the CPU, in under a minute
	$(PYTEST) --exitfirst -k 'not cuda' tests/library tests/protos \
		tests/server/test_answers.py tests/client/test_client.py $(ARGS)

test: cuda-kernels ## run every test but those of tests/peers; ARGS goes to pytest
	$(PYTEST) $(ARGS)

cuda-kernels: .venv/.has-test
	$(BIN)/python -m scripts.warm_caches

# From the objects that the editable install has compiled.
wheel: .venv/.has-test
	rm -rf build/wheel
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check $(call BUILD,.venv) --no-deps --wheel-dir build/wheel .

test-peers: .venv-peers/.has-peers wheel ## test a wheel beside torch, ultralytics and others (a download of several GB)
	$(INSTALL) .venv-peers $(PINNED) --reinstall-package boxsieve "$$(echo $(WHEEL))$(if $(CUDA),[cuda13])"
	OMP_NUM_THREADS=1 .venv-peers/bin/python -m pytest tests/peers $(ARGS)

# The library's tests run the widest build of the kernels, and the released answers the narrowest.
test-sanitized: .venv/.has-test sanitized-kernels ## test the CPU kernels under the address and undefined-behaviour sanitizers
	$(SANITIZED) $(PYTEST) --capture=sys -k 'not (cuda or supervision or sahi or ensemble_boxes)' tests/library \
		'tests/compatibility/test_answers.py::test_every_answer_keeps_its_bits[baseline]' tests/embedding/test_programs.py \
		--ignore tests/library/test_memory.py --ignore tests/library/test_reference.py $(ARGS)

# Optimising them would take longer than it saves.
sanitized-kernels: .venv/.has-builder
	$(call INSTRUMENTED,build/sanitized,-O0;$(SANITIZE))

soak: .venv/.has-test ## kill, drain, flood and overload servers on loopback (5 minutes; needs nginx)
	$(BIN)/python -m tests.soak

# libFuzzer is loaded before the address sanitizer, which would otherwise take its coverage.
FUZZ ?= requests programs
FUZZER = build/libcoverage.so $$(echo $(SITE)/atheris/custom_mutator.*.so) build/libfuzzer.so
fuzz: .venv/.has-fuzz ## fuzz requests, then saved programs, for 5 minutes each; FUZZ picks one, and ARGS goes to libFuzzer
	$(call INSTRUMENTED,build/fuzzed,-O1;$(SANITIZE);-fsanitize-coverage=trace-pc)
	gcc -O2 -shared -fPIC -o build/libcoverage.so tests/fuzz/coverage.c
	g++ -shared -o build/libfuzzer.so -Wl,--whole-archive $(SITE)/libclang_rt.fuzzer_no_main.a -Wl,--no-whole-archive
	for target in $(FUZZ); do $(call SANITIZED,$(FUZZER)) $(BIN)/python -m tests.fuzz $$target $(ARGS) || exit; done

embedding-check: .venv/.has-test .venv-onnxruntime/.has-headers ## build against ONNX Runtime's own headers (needs micromamba)
	BOXSIEVE_TEST_ONNXRUNTIME=$(CURDIR)/.venv-onnxruntime $(BIN)/python -m pytest tests/embedding/test_builds.py $(ARGS)

lint: .venv/.has-lint .venv-protoc/.has-protoc ## check format, types, imports and the generated stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/lint-imports --no-cache
	.venv-protoc/bin/python protos/generate.py --check

docs: .venv/.has-docs ## build the manual into build/manual, and fail on any warning
	$(BIN)/mkdocs build

format: .venv/.has-lint ## format the Python, CUDA and C++ code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

stubs: .venv-protoc/.has-protoc ## generate the stubs from the .proto files
	.venv-protoc/bin/python protos/generate.py

bench: .venv-bench/.has-peers$(BENCH_CUDA) ## benchmark beside the peers (a download of several GB)
	$(INSTALL) .venv-bench $(call BUILD,.venv-bench) --reinstall-package boxsieve --no-deps .
	.venv-bench/bin/python -m benchmarks $(ARGS)

gpu-kit: ## gather the wheels that gpu-check needs on a machine with no network
	$(ANY_PYTHON) -m scripts.gpu_kit $(ARGS)

gpu-check: ## test, sanitize and benchmark on a real GPU (10 minutes; downloads nothing)
	$(ANY_PYTHON) -m scripts.gpu_check $(ARGS)

gpu-tune: ## find the kernels' best sizes on a real GPU (5 minutes; downloads nothing)
	$(ANY_PYTHON) -m scripts.gpu_check --only tune $(ARGS)

package-check: ## install from a wheel, an sdist and git, and call each installation
	PYTHON=$(PYTHON) sh scripts/package-check.sh

minimums-check: wheel ## install the oldest allowed dependencies, and serve a frame
	PYTHON=$(PYTHON) sh scripts/minimums-check.sh $(UV) $(WHEEL)

arm64-check: .venv/.has-test ## cross-compile the CPU kernels and test them under QEMU (Debian, as root)
	sh scripts/arm64-check.sh $(ARGS)

image-check: ## build the Dockerfile with buildah and call the image (as root)
	sh scripts/image-check.sh

perf-analyzer-check: .venv/.has-boxsieve$(CUDA) .venv-tools/.has-tools ## call a server with perf_analyzer and grpcurl
	$(BIN)/python -m scripts.perf_analyzer_check .venv-tools

constraints: ## pin the newest versions of every dependency
	PYTHON=$(PYTHON) sh scripts/pin.sh

# uv installs everything else, several times as fast as pip.
$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("boxsieve needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINNED) uv

.venv/pyvenv.cfg: | $(UV)

.venv-protoc/pyvenv.cfg .venv-bench/pyvenv.cfg .venv-peers/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --python $(BIN)/python $(@D)

# What builds the kernels stays in the environment, for rebuilding.
%/.has-builder: pyproject.toml constraints.txt | %/pyvenv.cfg
	$(INSTALL) $* $(PINNED) --group build
	@touch $@

.venv/.has-boxsieve$(CUDA): .venv/.has-builder $(NATIVE)
	$(INSTALL) .venv $(PINNED) $(EDITABLE) '.$(CUDA:%=[%])'
	@touch $@

# The tests compile the kernels with CuPy's NVRTC, which needs no driver.
.venv/.has-test: .venv/.has-builder $(NATIVE)
	$(INSTALL) .venv $(PINNED) $(EDITABLE) '.[$(or $(CUDA),cuda12),otel]' --group test
	$(INSTALL) .venv --no-deps --group test-alone
	@touch $@ .venv/.has-boxsieve$(or $(CUDA),cuda12)

.venv/.has-lint .venv/.has-docs .venv/.has-fuzz: .venv/.has-%: .venv/.has-test
	$(INSTALL) .venv $(PINNED) --group $*
	@touch $@

.venv-peers/.has-peers: pyproject.toml constraints.txt | .venv-peers/pyvenv.cfg
	$(INSTALL) .venv-peers $(PINNED) --group peers
	@touch $@

.venv-protoc/.has-protoc: protos/requirements.txt | .venv-protoc/pyvenv.cfg
	$(INSTALL) .venv-protoc --requirement $<
	@touch $@

.venv-bench/.has-peers$(BENCH_CUDA): benchmarks/requirements.txt .venv-bench/.has-builder
	$(INSTALL) .venv-bench --requirement $<
	$(INSTALL) .venv-bench $(call BUILD,$(@D)) '.[$(BENCH_CUDA)]'
	@touch $@

.venv-onnxruntime/.has-headers:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge 'onnxruntime-cpp=1.24=*cpu' dlpack pkg-config
	@touch $@

# Needs micromamba. perf_analyzer is built for glibc 2.38, so a newer one is fetched to run it under.
.venv-tools/.has-tools: | .venv/pyvenv.cfg
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge grpcurl libstdcxx sysroot_linux-64=2.39
	$(INSTALL) .venv --no-deps --python-platform x86_64-manylinux_2_38 --target $(@D)/wheel perf-analyzer==2.60.0
	@touch $@
