"""The four methods that Nakao et al. compare."""
