# Apart from `all`, because only the examples need a CUDA runtime library as well as its headers.

.PHONY: examples
examples: $(BUILD)/examples/leaky_cuda ## Build the example programs

# Unoptimised, so that each function keeps a frame of its own in the report.
$(BUILD)/examples/leaky_cuda: tools/examples/leaky_cuda.c $(FLAGS_FILE)
	$(if $(CUDART),,$(error No shared libcudart beside $(CUDA_INCLUDE). Set CUDART to its path))
	$(call show,CC,$<)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(GPU_HEADERS) $(CPPFLAGS) -O0 -g $< -o $@ \
	    $(LDFLAGS) $(CUDART) -Wl,-rpath,$(CUDA_LIBDIR)
