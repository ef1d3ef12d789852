# SAM runs this at the project's root.
build-RuntimeLayer:
	$(MAKE) --file Makefile install
	.venv/bin/hubwire stack --check
	.venv/bin/python layers/runtime/build.py "$(ARTIFACTS_DIR)/python"
