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

# QEMU, a kernel and v4l2loopback, unpacked under build/rig for tests/v4l2.rs.
.PHONY: rig
test-tools: rig
rig: test-packages
	@tests/rig/prepare.sh
