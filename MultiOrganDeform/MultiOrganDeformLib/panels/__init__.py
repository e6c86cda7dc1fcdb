"""One tab each. They show the parameter node and call the logic, and compute nothing."""
