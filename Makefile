# `make demo` and `make test` install what they need first; see scripts/require.

TARGET := $(or $(CARGO_TARGET_DIR),target)
IRC := $(TARGET)/release/irc
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -n 1)
PACKAGE := irc-$(VERSION)-$(shell uname -m)-linux
LINTERS := $(TARGET)/linters
PEERS := $(TARGET)/peers
DEMO := examples/gpt2/model.onnx --plan examples/gpt2/plan.toml

.PHONY: bench build demo fuzz test lint package

# Every feature, optimised.
build:
	@scripts/require build
	cargo build --release --locked --all-features

# A small GPT-2 through every pass, under a tensor-parallel plan.
demo: build
	@printf '\n== The plan that completion makes of examples/gpt2/plan.toml ==\n'
	$(IRC) $(DEMO) --emit=plan
	@printf '\n== What moves between ranks, and why ==\n'
	$(IRC) explain $(DEMO) --dim B=4,S=16
	@printf '\n== A run on all ranks ==\n'
	$(IRC) run $(DEMO) --dim B=4,S=16
	@printf '\n== The results after each pass, against the unsharded model, at odd sizes ==\n'
	$(IRC) check $(DEMO) --dim B=3,S=7

test: lint
	cargo test --locked --all-features
	for example in $(basename $(notdir $(wildcard examples/*.rs))); do \
	  $(TARGET)/debug/examples/$$example >/dev/null || exit 1; \
	done

lint:
	@scripts/require test
	@$(MAKE) --no-print-directory $(LINTERS)/installed
	cargo fmt --all --check
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	$(LINTERS)/bin/ruff check .
	$(LINTERS)/bin/mypy

$(LINTERS)/installed:
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet mypy==2.5.0 ruff==0.17.8
	touch $@

# irc beside XLA, Inductor and ONNX Runtime, and beside itself without fusion. The first run downloads the peers and the
# pretrained models, some 8 GB.
bench: build $(PEERS)/installed
	$(PEERS)/bin/python benches/models.py $(TARGET)/models
	$(PEERS)/bin/python benches/compare.py --irc $(IRC) --models $(TARGET)/models --plot $(TARGET)/performance.svg
	$(PEERS)/bin/python benches/fusion.py --irc $(IRC)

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

# Each reader for FUZZ_SECONDS. It needs a nightly toolchain and cargo-fuzz.
FUZZ_SECONDS := 600
fuzz:
	fuzz/run $(FUZZ_SECONDS) text onnx paddle plan artefact
