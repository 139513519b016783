# The cargo profile of `make build` and `make demo`.
PROFILE ?= release
CARGO ?= cargo
EVENKEEL = $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))/evenkeel

.PHONY: build build-packages test test-packages test-tools

build: build-packages
	$(CARGO) build --locked --profile $(PROFILE)

build-packages:
	@scripts/install-packages build

test-packages: build-packages
	@scripts/install-packages test

# Whatever the tests need beyond Debian packages is a prerequisite of this target.
test-tools: test-packages

test: test-tools
	$(CARGO) test --locked

# The tests that take minutes each.
.PHONY: test-long
test-long: build-packages
	$(CARGO) test --locked --release --lib -- --ignored

.PHONY: demo
demo: build
	@scripts/install-packages demo
	@scripts/demo $(EVENKEEL) build/demo

# CLIP names a video to time, in place of a simulated one.
.PHONY: bench
bench: build
	@scripts/install-packages bench
	@scripts/bench $(EVENKEEL) $(if $(CLIP),"$$CLIP")

LINTERS = build/lint

.PHONY: lint lint-rust lint-python
lint: lint-rust lint-python

lint-rust: build-packages
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked --no-deps --lib

lint-python: $(LINTERS)/installed
	$(LINTERS)/bin/ruff check .
	$(LINTERS)/bin/ruff format --check .
	PYTHONPATH=$(LINTERS)/types $(LINTERS)/bin/mypy

$(LINTERS)/installed: scripts/install-linters
	@scripts/install-packages lint
	scripts/install-linters $(LINTERS)
	@touch $@

# QEMU, a kernel and v4l2loopback, unpacked under build/rig for tests/v4l2.rs.
.PHONY: rig
test-tools: rig
rig: test-packages
	@tests/rig/prepare.sh

# MediaMTX, for the tests of publishing. No distribution packages it, so without micromamba they say that they did not run.
.PHONY: mediamtx
test-tools: mediamtx
mediamtx:
	@[ -x build/mediamtx/bin/mediamtx ] || ! command -v micromamba >/dev/null || \
		micromamba create -y -q -p $(abspath build/mediamtx) -c conda-forge mediamtx=1.17.1 || \
		echo "MediaMTX could not be installed, so its tests will not run."

# The daemon under a mix of faults. It is no part of `make test`.
MINUTES ?= 60
.PHONY: soak
soak: build test-packages mediamtx
	python3 tests/soak/soak.py $(EVENKEEL) $(MINUTES)

# pymavlink, which plays the ground station in tests/mavlink.rs.
.PHONY: pymavlink
test-tools: pymavlink
pymavlink: build/pymavlink
build/pymavlink: | test-packages
	rm -rf $@.part
	PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-compile --target $@.part pymavlink==2.4.50
	mv $@.part $@

include scripts/gpu.mk
include scripts/package.mk
include scripts/train.mk
