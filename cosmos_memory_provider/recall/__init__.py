"""From a query to the block that a model is handed: find, rank and pack."""
