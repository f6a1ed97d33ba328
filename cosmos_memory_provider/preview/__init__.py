"""Importing what Microsoft's preview package stored. See docs/from-the-preview.md."""
