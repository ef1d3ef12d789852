# SAM's own Python builder wants python3.12 on the PATH, and there is nothing here to install.
build-%:
	cp app.py "$(ARTIFACTS_DIR)"
