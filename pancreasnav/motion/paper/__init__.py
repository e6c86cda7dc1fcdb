"""The kernel regressions of Nakao et al., as published."""
