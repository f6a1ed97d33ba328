"""Dates and lengths of time in English and Japanese text."""
