CLI := $(BUILD)/bin/gpumemprof
PRODUCTS += $(CLI) $(BUILD)/bin/gpumemprof-run $(BUILD)/bin/tfmemprof

$(BUILD)/obj/tools/cli/%.o: EXTRA_CFLAGS = -Icollector -Itools -Wno-missing-field-initializers

EXPORT_LIBRARY := $(BUILD)/obj/libexport.a
EXPORT_LIBS := -lz

$(BUILD)/obj/tools/export/%.o: EXTRA_CFLAGS = -Icollector -Itools -Wno-missing-field-initializers

$(BUILD)/obj/tools/export/html.o: $(wildcard tools/export/html/*)

$(EXPORT_LIBRARY): $(call objects,$(wildcard tools/export/*.c))
	$(call show,AR,$@)
	rm -f $@
	$(AR) rcs $@ $^

# `top` shares these with the dashboard. They need no ncurses.
TOP_SOURCES := tools/tui/reading.c tools/tui/jobs.c

# Behind monitor, track, analyze and diagnose.
WATCH_OBJECTS := $(call objects,$(wildcard tools/series/*.c tools/watch/*.c))
$(WATCH_OBJECTS): EXTRA_CFLAGS = -Icollector -Itools -Wno-missing-field-initializers

$(CLI): $(call objects,$(wildcard tools/cli/*.c) $(TOP_SOURCES)) $(WATCH_OBJECTS) $(EXPORT_LIBRARY) \
    $(COLLECTOR_LIBRARY)
	$(call show,LINK,$@)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(COLLECTOR_LIBS) $(EXPORT_LIBS) -lcsv

$(BUILD)/bin/gpumemprof-run $(BUILD)/bin/tfmemprof: $(BUILD)/bin/%: tools/%
	$(call show,COPY,$@)
	install -D -m 755 $< $@
