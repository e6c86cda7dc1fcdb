"""From two segmentations to outlines that can be believed, aligned with the planning surfaces."""
