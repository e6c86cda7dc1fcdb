"""Leave-one-patient-out experiments on a model."""
