CLI := $(BUILD)/bin/gpumemprof
PRODUCTS += $(CLI) $(BUILD)/bin/gpumemprof-run

$(BUILD)/obj/tools/cli/%.o: EXTRA_CFLAGS = -Icollector -Itools -Wno-missing-field-initializers

$(CLI): $(call objects,$(wildcard tools/cli/*.c)) $(COLLECTOR_LIBRARY)
	$(call show,LINK,$@)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(COLLECTOR_LIBS)

$(BUILD)/bin/gpumemprof-run: tools/gpumemprof-run
	$(call show,COPY,$@)
	install -D -m 755 $< $@
