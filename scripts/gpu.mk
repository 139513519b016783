# The TensorRT shims, the rig of the GPU tests, and the bundle that checks a real GPU. See docs/reference/gpu.md.

# A Rust target triple, to build the shims and the bundle for another machine. Set CXX to match.
TARGET ?=
# 5, 6 or 7. On a Jetson it is that Jetson's, which follows from the release of L4T.
L4T := $(if $(wildcard /etc/nv_tegra_release),$(word 2,$(file </etc/nv_tegra_release)))
JETPACK ?= $(if $(L4T),$(if $(filter R35,$(L4T)),5,$(if $(filter R36,$(L4T)),6,7)))
# TensorRT's own headers, where it is installed.
TENSORRT_INCLUDE ?= $(if $(TARGET),,$(patsubst %/NvOnnxParser.h,%,$(wildcard /usr/include/$(shell uname -m)-linux-gnu/NvOnnxParser.h)))
# The bundle's binary has no GStreamer, so it must not take the place of the one that `make build` made.
BUNDLE_TARGET_DIR ?= $(or $(CARGO_TARGET_DIR),target)/gpu-check
XZ ?= xz --x86 --lzma2=preset=9

GPU := build/gpu
SHIMS := $(GPU)/shims$(TARGET:%=-%)
BUNDLE := evenkeel-gpu-check
SHIM_SOURCES := shim/tensorrt.cpp shim/cuda_runtime_api.h scripts/gpu.mk
INSTALLED_FAMILY := $(if $(TENSORRT_INCLUDE),$(shell echo NV_TENSORRT_MAJOR | $(CXX) -E -P -include $(TENSORRT_INCLUDE)/NvInferVersion.h - | tr -dc 0-9 | sed 's/^1$$/rtx/'))
SHIM_FILES := $(patsubst %,$(SHIMS)/libevenkeel-tensorrt-%.so,$(sort 10 11 rtx $(INSTALLED_FAMILY) $(if $(filter 5,$(JETPACK)),8)))

.PHONY: shims gpu-rig gpu-check gpu-check-rtx

# $(call headers,VERSION,FOLDER): takes NVIDIA's headers out of a release of the trtx-sys crate.
define headers
	cd / && $(CARGO) info --quiet trtx-sys@$(1) >/dev/null
	rm -rf $@.part && mkdir -p $@.part
	tar -xzf "$$(ls "$${CARGO_HOME:-$$HOME/.cargo}"/registry/cache/*/trtx-sys-$(1)*.crate | head -1)" \
		-C $@.part --strip-components=3 --wildcards '*/TensorRT-Headers/$(2)/*'
	mv $@.part $@
endef

# $(call checkout,REPOSITORY,COMMIT,PATH): takes one file or folder from GitHub.
define checkout
	git -C $@.part fetch --quiet --depth 1 --filter blob:none https://github.com/$(1) $(2)
	git -C $@.part checkout --quiet $(2) -- $(3)
endef

# No crate carries TensorRT 8's, which only JetPack 5 needs. These commits are release 8.5.2 and its parser.
$(GPU)/headers/8:
	rm -rf $@.part && git init --quiet $@.part
	$(call checkout,NVIDIA/TensorRT,ad932f72126f875392a4336d9ee45b2756d934a0,include)
	$(call checkout,onnx/onnx-tensorrt,7583da4c62475e84b7be31f4b8fb0c101873d434,NvOnnxParser.h)
	mv $@.part/NvOnnxParser.h $@.part/include && mv $@.part/include $@ && rm -rf $@.part
$(GPU)/headers/10:
	$(call headers,0.5.0,TRT-Enterprise-10.16)
$(GPU)/headers/11:
	$(call headers,0.9.1,TRT-Enterprise-11.4)
$(GPU)/headers/rtx:
	$(call headers,0.9.1,TRT-RTX-1.7)

define shim
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O1 -Wall -Wextra -shared -fPIC -fvisibility=hidden -fvisibility-inlines-hidden \
		-Ishim -isystem $(1) $< -o $@ -ldl -pthread -Wl,--no-undefined
endef

$(SHIMS)/libevenkeel-tensorrt-%.so: $(SHIM_SOURCES) | $(GPU)/headers/% build-packages
	$(call shim,$(GPU)/headers/$*)

ifneq ($(INSTALLED_FAMILY),)
$(SHIMS)/libevenkeel-tensorrt-$(INSTALLED_FAMILY).so: $(SHIM_SOURCES) $(TENSORRT_INCLUDE)/NvInferVersion.h
	$(call shim,$(TENSORRT_INCLUDE))
endif

# The program looks for its shims beside itself.
build: shims
shims: $(SHIM_FILES)
	install -D -t $(dir $(EVENKEEL)) $^

# NVIDIA's libraries from PyPI. None needs a driver for what the tests ask of it.
WHEEL_nvrtc-11 := nvidia-cuda-nvrtc-cu11==11.8.89
WHEEL_nvrtc-12 := nvidia-cuda-nvrtc-cu12==12.6.85
WHEEL_nvrtc-13 := nvidia-cuda-nvrtc==13.0.88
WHEEL_tensorrt-rtx := tensorrt-rtx-cu13-libs==1.7.1.116

$(GPU)/libraries/%: | test-packages
	rm -rf $@.part $@.wheel && mkdir -p $@.part
	PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-deps --no-compile --only-binary :all: \
		--target $@.wheel $(WHEEL_$*)
	find $@.wheel \( -name '*.so.*' ! -name '*.alt.*' -o -iname 'license*.txt' \) -exec mv -t $@.part {} +
	rm -r $@.wheel && mv $@.part $@

# Undefined behaviour in a kernel, such as a misaligned word or a float too large for its integer, stops the test.
$(GPU)/stand-in/libcuda.so: $(wildcard tests/gpu/stand_in/*.cpp tests/gpu/stand_in/*.h kernels/*.cu) scripts/gpu.mk | build-packages
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -Wall -Wextra -Werror -Wno-unknown-pragmas -shared -fPIC -fvisibility=hidden \
		-fno-strict-aliasing -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error \
		tests/gpu/stand_in/driver.cpp -o $@ -pthread

test-tools: gpu-rig
gpu-rig: $(SHIM_FILES) $(GPU)/stand-in/libcuda.so $(addprefix $(GPU)/libraries/,nvrtc-11 nvrtc-12 nvrtc-13 tensorrt-rtx)

gpu-check: $(SHIM_FILES)
	$(CARGO) build --locked --profile $(PROFILE) --no-default-features --bin evenkeel \
		--target-dir $(BUNDLE_TARGET_DIR) $(TARGET:%=--target %)
	rm -rf $(GPU)/$(BUNDLE)
	install -D -t $(GPU)/$(BUNDLE) $(SHIM_FILES) \
		$(BUNDLE_TARGET_DIR)/$(TARGET:%=%/)$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))/evenkeel
	install scripts/gpu-check $(GPU)/$(BUNDLE)/run
	install -m 644 -t $(GPU)/$(BUNDLE) LICENSE docs/reference/gpu.md benches/gpu.cu kernels/warp.cu
	tar -czf build/$(BUNDLE).tar.gz --owner=0 --group=0 -C $(GPU) $(BUNDLE)
	@echo "On the machine with the GPU: tar -xf $(BUNDLE).tar.gz && $(BUNDLE)/run"

# For a PC that has no TensorRT. It unpacks into the bundle's folder.
gpu-check-rtx: | $(GPU)/libraries/tensorrt-rtx
	tar -cf build/$(BUNDLE)-rtx.tar.xz -I '$(XZ)' --owner=0 --group=0 --transform 's,^tensorrt-rtx,$(BUNDLE)/lib,' \
		-C $(GPU)/libraries tensorrt-rtx
