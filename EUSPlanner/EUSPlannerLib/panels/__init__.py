"""The panels. They read and write the parameter node, and call the logic."""
