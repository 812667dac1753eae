DASHBOARD := $(BUILD)/bin/gpu-profiler
PRODUCTS += $(DASHBOARD)

$(BUILD)/obj/tools/tui/%.o: EXTRA_CFLAGS = -Icollector -Itools -Wno-missing-field-initializers

$(DASHBOARD): $(call objects,$(wildcard tools/tui/*.c) tools/cli/inputs.c tools/watch/locate.c) \
              $(EXPORT_LIBRARY) $(COLLECTOR_LIBRARY)
	$(call show,LINK,$@)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(COLLECTOR_LIBS) $(EXPORT_LIBS) -lncursesw -ltinfo
