"""Plain functions over English and Japanese text. Nothing here does I/O."""
