"""Where items are kept. SQL and SDK types stay in this package."""
