"""MRML nodes in and out. Nothing here needs Qt or the application."""
