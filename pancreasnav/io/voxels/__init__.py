"""Label maps and masks, their formats and the names of their values."""
