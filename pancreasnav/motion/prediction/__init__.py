"""From a day's evidence to the target's position, its error and its margins."""
