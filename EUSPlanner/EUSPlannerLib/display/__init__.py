"""What the module draws in its three views."""
