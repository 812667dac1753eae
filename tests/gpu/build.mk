.PHONY: gpu-bundle test-gpu

gpu-bundle: all ## Build, and add the libraries that a machine for test-gpu may lack
	$(call show,BUNDLE,$(BUILD)/bundle)
	CC=$(call quote,$(CC)) tests/gpu/bundle $(BUILD)

# No prerequisites: a copied tree has new timestamps, and its machine may be unable to rebuild.
test-gpu: ## Run the tests for a real GPU on what is already built; takes GPU_ARGS
	tests/gpu/run --build $(BUILD) $(GPU_ARGS)
