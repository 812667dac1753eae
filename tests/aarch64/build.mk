# The preload's tests with jobs for aarch64, under QEMU. The jobs load the cross-compiled preload and
# simulator. QEMU does not follow an exec, so the wrapper and the collector are this machine's.

AARCH64_ROOT := $(CACHE)/aarch64
AARCH64_BUILD := $(BUILD)/aarch64
AARCH64_MIXED := $(AARCH64_BUILD)/mixed

# Whether `make test` includes the short run. On aarch64 itself, the usual tests cover it.
AARCH64 ?= $(if $(filter x86_64,$(shell uname -m)),yes,no)

# -idirafter: HIP's headers are the same for every processor, and are not in the root.
AARCH64_MAKE = $(MAKE) $(JOBS) BUILD=$(AARCH64_BUILD) AR=aarch64-linux-gnu-ar \
    CC='aarch64-linux-gnu-gcc --sysroot=$(AARCH64_ROOT)' CFLAGS='-O2 -g' LDFLAGS= \
    CPPFLAGS='-idirafter /usr/include'

$(AARCH64_BUILD)/emulate: tests/aarch64/emulate.c $(FLAGS_FILE)
	$(call show,CC,$<)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -static $< -o $@

# run_on_aarch64(what to cross-compile, the file that lists the tests)
define run_on_aarch64
	$(SETUP) aarch64
	+$(MAKE) $(JOBS) all $(AARCH64_BUILD)/emulate
	+$(AARCH64_MAKE) $(1)
	rm -rf $(AARCH64_MIXED)
	mkdir $(AARCH64_MIXED)
	cp -R $(BUILD)/bin $(AARCH64_BUILD)/lib $(AARCH64_MIXED)
	grep '^[-a-z]' tests/aarch64/$(2) >$(AARCH64_BUILD)/tests.txt
	$(RUN_ENVIRONMENT) GPUMEMPROF_BUILD=$(call quote,$(abspath $(AARCH64_MIXED))) \
	    GPUMEMPROF_AARCH64=$(call quote,$(abspath $(AARCH64_BUILD))) \
	    $(DEV_BIN)/python -m pytest @$(AARCH64_BUILD)/tests.txt -n 2 --dist loadfile -ra $(PYTEST_ARGS)
endef

.PHONY: test-aarch64 test-aarch64-short
test-aarch64: ## Set up, cross-compile everything, and run the preload's tests under QEMU
	$(call run_on_aarch64,all,full.txt)

test-aarch64-short:
	$(call run_on_aarch64,$(AARCH64_BUILD)/lib/libgpumemprof.so simgpu,short.txt)
