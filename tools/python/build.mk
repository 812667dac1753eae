# The packages sit beside the library, which they find by a relative path.
PYTHON_SOURCES := $(wildcard tools/python/*/*.py tools/python/*/py.typed)
PRODUCTS += $(patsubst tools/python/%,$(BUILD)/lib/gpumemprof/python/%,$(PYTHON_SOURCES))

$(BUILD)/lib/gpumemprof/python/%: tools/python/%
	$(call show,COPY,$<)
	install -D -m 644 $< $@
