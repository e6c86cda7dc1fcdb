"""The default method: a smooth warp of space, then a membrane that flows onto the target."""
