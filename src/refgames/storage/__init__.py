"""Stored files: written atomically, and marked with a format version."""
