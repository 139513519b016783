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
