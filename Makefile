VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
HOST = $(shell rustc --print host-tuple)
DIST = consign-$(VERSION)-$(HOST)
PORTABLE = target/portable/$(HOST)
ZIGBUILD = PATH="$(CURDIR)/target/venv/dist/bin:$$PATH" cargo zigbuild --locked --target $(HOST).2.17 --target-dir target/portable
LEAN := ../lean/debug
BINARIES := -p consign -p consign-exec
FUZZ_SECONDS := 180
# The fault sweeps mostly wait.
export RUST_TEST_THREADS ?= 4
END_TO_END := cargo test --locked --workspace --test suite
SERVERS := --features consign-tests/servers
NAMES := -- --list | sed -n 's/: test$$//p' | sort

.PHONY: build release lean demo test test-servers test-sweeps test-engines test-install lint bench fuzz fuzz-tables dist

build:
	cargo build --locked --workspace --all-targets

release:
	cargo build --locked --release $(BINARIES)

# With no optional store or format.
lean:
	CARGO_INCREMENTAL=0 RUSTFLAGS="$(LEAN_RUSTFLAGS)" cargo build --locked --target-dir target/lean --no-default-features $(BINARIES)

demo: lean
	rm -rf target/demo && cp -r fixtures/examples/dataworks-ftp target/demo
	cd target/demo && $(LEAN)/consign compile orders.json --bizdate 20240301 -o plan.json
	cd target/demo && $(LEAN)/consign execute plan.json
	cd target/demo && tail -n +1 data/warehouse/20240301/*

test: build
	cargo test --locked --workspace

# What `make test` leaves out: real servers, other readers and writers of each format, and editors, all under target/.
test-servers: build lean target/venv/bench/installed
	tests/fetch-servers
	$(END_TO_END) $(NAMES) > target/tests-without-servers
	$(END_TO_END) $(SERVERS) -- --exact $$($(END_TO_END) $(SERVERS) $(NAMES) | comm -13 target/tests-without-servers -)
	target/venv/bench/bin/pytest -q tests/readers tests/editor tests/round_trip
	target/venv/bench/bin/pytest -q tests/drop_in
	target/venv/bench/bin/pytest -q tests/connectors
	tests/editor/run

# Every step of every fault sweep, where the two above take a sample.
test-sweeps: build target/venv/bench/installed
	tests/fetch-servers
	SWEEP=full $(END_TO_END) $(SERVERS) -- every_ sweep faults feeds::tables
	SWEEP=full target/venv/bench/bin/pytest -q tests/round_trip/replication/test_sweep.py tests/connectors/test_faults.py

test-engines: build target/venv/engines/installed
	target/venv/engines/bin/mypy drivers
	target/venv/engines/bin/pytest -q tests/engines
	TZ=UTC target/venv/engines/bin/pytest -q tests/readers/test_columnar.py

test-install: dist
	tests/install target/dist/$(DIST).tar.gz

lint: target/venv/bench/installed
	cargo fmt --all --check
	rustfmt --edition 2024 --check fuzz/targets/*.rs
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	target/venv/bench/bin/ruff check
	target/venv/bench/bin/ruff format --check
	target/venv/bench/bin/mypy tests/bench drivers

# `make bench GROUPS="tables ftp"` runs only those.
bench: release target/venv/bench/installed
	tests/fetch-servers debian postgresql mysql mysql57 hadoop pgloader sling mongodb mongotools clickhouse
	target/venv/bench/bin/python tests/bench/bench.py $(GROUPS)

# `TARGETS` chooses among the parsers, and then the round trips are left out.
fuzz: $(if $(TARGETS),,fuzz-tables)
	fuzz/run $(FUZZ_SECONDS) $(TARGETS)

fuzz-tables: build target/venv/bench/installed
	tests/fetch-servers postgresql mysql
	ROUND_TRIP_SEED=$${ROUND_TRIP_SEED:-$$(date +%s)} ROUND_TRIP_ROUNDS=$${ROUND_TRIP_ROUNDS:-1000} \
		target/venv/bench/bin/pytest -q tests/round_trip --ignore tests/round_trip/replication

# Zig links against glibc 2.17, which CentOS 7 has.
dist: target/venv/dist/installed
	$(ZIGBUILD) --profile small -p consign
	$(ZIGBUILD) --profile dist -p consign-exec
	rm -rf target/dist && mkdir -p target/dist/$(DIST)/bin target/dist/$(DIST)/completions
	cp $(PORTABLE)/small/consign $(PORTABLE)/dist/consign-exec target/dist/$(DIST)/bin
	cp -r README*.md CHANGELOG.md docs drivers schemas fixtures/examples target/dist/$(DIST)
	$(PORTABLE)/small/consign completions bash > target/dist/$(DIST)/completions/consign.bash
	$(PORTABLE)/small/consign completions fish > target/dist/$(DIST)/completions/consign.fish
	$(PORTABLE)/small/consign completions zsh > target/dist/$(DIST)/completions/_consign
	tar -C target/dist --exclude __pycache__ -czf target/dist/$(DIST).tar.gz $(DIST)
	@echo target/dist/$(DIST).tar.gz

target/venv/%/installed: tests/%/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
