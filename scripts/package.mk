# Debian packages, the arm64 build, and installs by cargo. See docs/reference/packages.md.

IS_ARM64 := $(filter aarch64,$(shell uname -m))

ARM64 := aarch64-unknown-linux-gnu
# That of JetPack 5, the oldest.
ARM64_GLIBC := 2.31
ARM64_DIR := $(or $(CARGO_TARGET_DIR),target)/arm64
ARM64_CARGO_FLAGS := --locked --target $(ARM64).$(ARM64_GLIBC) --target-dir $(ARM64_DIR)

.PHONY: deb arm64-packages test-arm64 test-package check-install

ifeq ($(if $(IS_ARM64),,$(JETPACK)),)
deb: build
	JETPACK=$(JETPACK) packaging/assemble $(EVENKEEL) $(SHIMS) build
else
deb: arm64-packages
	scripts/arm64 $(MAKE) shim-files TARGET=$(ARM64) \
		CXX='cargo-zigbuild zig c++ -- -s -target aarch64-linux-gnu.$(ARM64_GLIBC)'
	scripts/arm64 cargo-zigbuild build $(ARM64_CARGO_FLAGS) --profile $(PROFILE) --bin evenkeel
	JETPACK=$(JETPACK) scripts/arm64 packaging/assemble \
		$(ARM64_DIR)/$(ARM64)/$(notdir $(patsubst %/,%,$(dir $(EVENKEEL))))/evenkeel $(GPU)/shims-$(ARM64) build
endif

.PHONY: shim-files
shim-files: $(SHIM_FILES)

arm64-packages: build-packages
	@scripts/install-packages arm64

# Emulation is slow, so this runs what differs on Arm: the vector code, what drivers are sent, and one short video.
# It is built as the Jetson packages are, with the oldest Rust that we support.
CLIP := build/arm64-clip
test-arm64: arm64-packages test-packages
ifeq ($(IS_ARM64),)
	scripts/arm64 cargo-zigbuild test $(ARM64_CARGO_FLAGS) --lib -- backend::cpu output::scale source::device
	mkdir -p $(CLIP)
	ffmpeg -nostdin -v error -y -f lavfi -i 'testsrc2=s=352x208:d=0.4,crop=320:180:16+9*sin(2*n):14+7*cos(3*n)' $(CLIP)/in.y4m
	scripts/arm64 cargo-zigbuild run $(ARM64_CARGO_FLAGS) --bin evenkeel -- stabilize $(CLIP)/in.y4m $(CLIP)/arm64.y4m
	$(CARGO) test --locked --no-run --test stabilize
	$(or $(CARGO_TARGET_DIR),target)/debug/evenkeel stabilize --backend cpu $(CLIP)/in.y4m $(CLIP)/host.y4m
	scripts/same-video $(CLIP)/arm64.y4m $(CLIP)/host.y4m
endif

test-package: test-tools
	$(CARGO) test --locked --no-run
	$(CARGO) test --locked --test package -- --ignored --nocapture

check-install: test-packages
	scripts/check-install --profile $(PROFILE)
