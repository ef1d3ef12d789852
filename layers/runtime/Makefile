# SAM runs this at the project's root.
build-RuntimeLayer:
	$(MAKE) --file Makefile install
	.venv/bin/hubwire stack --check
	.venv/bin/hubwire layer "$(ARTIFACTS_DIR)/python"
