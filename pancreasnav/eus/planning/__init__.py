"""Choosing the views from which registration will be most accurate."""
