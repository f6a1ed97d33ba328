"""The wiring behind a bank, the separate worker, export and load, and listings."""
