"""Importing the conversations and memories that other products export."""
