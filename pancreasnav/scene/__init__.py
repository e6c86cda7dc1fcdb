"""MRML nodes in and out, background jobs, and the widgets that both Slicer modules use."""
