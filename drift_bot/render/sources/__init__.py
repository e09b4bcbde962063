"""One module for each source key. Each has `read(run: Run) -> Result`."""
