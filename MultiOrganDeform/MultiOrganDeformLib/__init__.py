"""MultiOrganDeform's logic and panels."""
