# `make help` lists the targets. Each folder's build.mk holds its own rules.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

BUILD ?= build
CACHE ?= $(or $(GPUMEMPROF_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpumemprof)
CUDA_INCLUDE ?= $(CUDA_HOME)/include
HIP_FLAGS ?= -DHAVE_HIP -D__HIP_PLATFORM_AMD__

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 $(if $(CI)$(WERROR),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -Iinclude
GPU_HEADERS = -isystem $(CUDA_INCLUDE) $(HIP_FLAGS)

# objects(sources): where the usual rule puts them. A folder adds flags through EXTRA_CFLAGS.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(EXTRA_CFLAGS) -MMD -MP -c $< -o $@

# Every build.mk adds what `make` must build to PRODUCTS.
PRODUCTS :=
include $(wildcard preload/build.mk collector/build.mk tools/build.mk tools/simgpu/build.mk tests/build.mk)

.PHONY: all
all: $(PRODUCTS) ## Build everything; installs nothing

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
