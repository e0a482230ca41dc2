# `make demo`, `make wheel` and `make test` install what they need first; see scripts/require.

TARGET := $(or $(CARGO_TARGET_DIR),target)
IRC := $(TARGET)/release/irc
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -n 1)
PACKAGE := irc-$(VERSION)-$(shell uname -m)-linux
LINTERS := $(TARGET)/linters
PEERS := $(TARGET)/peers
ORACLES := $(TARGET)/oracles
MATURIN := $(TARGET)/maturin
PTXAS := $(TARGET)/ptxas

.PHONY: bench build conformance demo fuzz gpu-bundle gpu-report test test-python lint package ptxas wheel

# Every feature, optimised.
build:
	@scripts/require build
	cargo build --release --locked --all-features

# A small GPT-2 through every pass, under a tensor-parallel plan. An unoptimised irc builds far sooner, and makes the
# same code.
demo:
	@scripts/require build
	cargo build --locked --bin irc
	@examples/gpt2/demo $(TARGET)/debug/irc

test: lint ptxas $(ORACLES)/installed
	cargo test --locked --all-features
	for example in $(basename $(notdir $(wildcard examples/*.rs))); do \
	  $(TARGET)/debug/examples/$$example >/dev/null || exit 1; \
	done
	scripts/public_api.py --check tests/api
	@$(MAKE) --no-print-directory test-python
	$(ORACLES)/bin/python -m conformance --irc $(TARGET)/debug/irc --keep $(TARGET)/conformance --quick

# An unoptimised wheel, which reuses all that `cargo test` has built. ARGUMENTS go to pytest.
test-python: $(ORACLES)/installed
	rm -rf $(TARGET)/test-wheel
	$(ORACLES)/bin/maturin build --locked --features reuse-tests --auditwheel skip --compression-method stored \
	  --out $(TARGET)/test-wheel
	$(ORACLES)/bin/pip install --quiet --force-reinstall --no-deps $(TARGET)/test-wheel/*.whl
	$(ORACLES)/bin/pytest $(ARGUMENTS)

# The long campaign against ONNX Runtime, PyTorch and NumPy. ARGUMENTS picks from it, as in 'graphs --seeds 0 20000'.
conformance: build $(ORACLES)/installed
	$(ORACLES)/bin/python -m conformance --irc $(IRC) --keep $(TARGET)/conformance $(ARGUMENTS)

$(ORACLES)/installed: python/tests/requirements.txt conformance/requirements.txt
	@scripts/require test
	python3 -m venv $(ORACLES)
	$(ORACLES)/bin/pip install --quiet -r $<
	touch $@

# NVIDIA's assembler, through which the tests put every kernel for a GPU. It needs no GPU.
ptxas: $(PTXAS)/installed

$(PTXAS)/installed:
	@scripts/require test
	python3 -m venv $(PTXAS)/pip
	$(PTXAS)/pip/bin/pip install --quiet --upgrade --target $(PTXAS) nvidia-cuda-nvcc-cu12==12.9.86
	touch $@

lint:
	@scripts/require test
	@$(MAKE) --no-print-directory $(LINTERS)/installed
	cargo fmt --all --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	cargo clippy --locked -p irc-python --features reuse-tests -- -D warnings
	$(LINTERS)/bin/ruff check .
	$(LINTERS)/bin/mypy

$(LINTERS)/installed:
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet mypy==2.5.0 ruff==0.17.8
	touch $@

# irc beside XLA, Inductor and ONNX Runtime, and beside itself without fusion. The first run downloads the peers and the
# pretrained models, some 8 GB.
bench: build wheel $(PEERS)/installed
	$(PEERS)/bin/python benches/models.py $(TARGET)/models
	$(PEERS)/bin/python benches/compare.py --irc $(IRC) --models $(TARGET)/models --plot $(TARGET)/performance.svg
	$(PEERS)/bin/python benches/deployed.py $(TARGET)/models $(TARGET)/deployed
	$(PEERS)/bin/python benches/compare.py --irc $(IRC) --models $(TARGET)/deployed --only '*_int?'
	$(PEERS)/bin/python benches/estimates.py --irc $(IRC) --models $(TARGET)/models
	$(PEERS)/bin/python benches/operators.py --irc $(IRC)
	$(PEERS)/bin/python benches/fusion.py --irc $(IRC)
	$(PEERS)/bin/python benches/ranks.py --irc $(IRC)
	$(PEERS)/bin/python benches/parallel.py --irc $(IRC)
	$(PEERS)/bin/python benches/published.py --irc $(IRC)
	$(PEERS)/bin/pip install --quiet --force-reinstall --no-deps $(TARGET)/wheels/*.whl
	$(PEERS)/bin/python benches/training.py

$(PEERS)/installed: benches/requirements.txt
	@scripts/require test
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r $<
	touch $@

# An archive with the driver and the manual. It is built without MPI, so that it needs no MPI library to start.
package:
	@scripts/require build
	cargo install --locked --force --no-track --path . --target-dir $(TARGET) --root $(TARGET)/dist/$(PACKAGE)
	cp -r README.md LICENSE docs examples $(TARGET)/dist/$(PACKAGE)
	tar -C $(TARGET)/dist -czf $(TARGET)/dist/$(PACKAGE).tar.gz $(PACKAGE)
	@echo "$(TARGET)/dist/$(PACKAGE).tar.gz"

# Two files to take to a machine with a GPU, where `python3 gpu.pyz irc.xz` tests and times irc. They need no MPI.
gpu-bundle:
	@scripts/require build
	cargo install --locked --force --no-track --path . --target-dir $(TARGET) --root $(TARGET)/gpu/build
	xz -1 --stdout $(TARGET)/gpu/build/bin/irc >$(TARGET)/gpu/irc.xz
	rm -rf $(TARGET)/gpu/build && mkdir $(TARGET)/gpu/build
	cp -r benches/gpu/*.py benches/workloads.py benches/kernels $(TARGET)/gpu/build
	python3 -m zipapp $(TARGET)/gpu/build -o $(TARGET)/gpu/gpu.pyz
	@echo "$(TARGET)/gpu/gpu.pyz $(TARGET)/gpu/irc.xz"

# With no GPU: the bytes that the kernels of the fusion workloads move, their coalescing and their registers.
gpu-report: build ptxas
	python3 benches/gpu $(IRC) --device cuda-sim --part report --ptxas $(PTXAS)/nvidia/cuda_nvcc/bin/ptxas

# The Python package with the `irc` command, in one wheel for every Python from 3.11 on. It needs no LLVM and no MPI.
wheel: $(MATURIN)/installed
	rm -rf $(TARGET)/wheels
	$(MATURIN)/bin/maturin build --release --locked --out $(TARGET)/wheels

$(MATURIN)/installed:
	@scripts/require wheel
	python3 -m venv $(MATURIN)
	$(MATURIN)/bin/pip install --quiet maturin==1.17.1
	touch $@

# Each reader for FUZZ_SECONDS. It needs cargo-fuzz.
FUZZ_SECONDS := 600
fuzz:
	fuzz/run $(FUZZ_SECONDS)
