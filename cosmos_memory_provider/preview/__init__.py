"""Importing what Microsoft's preview package stored. See docs/guide/from-the-preview.md."""
