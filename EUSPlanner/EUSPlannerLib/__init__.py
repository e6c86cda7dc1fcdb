"""The EUS Planner module: its logic, its panels and what they draw."""
