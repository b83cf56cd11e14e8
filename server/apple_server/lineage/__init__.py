"""Which data is in which model."""
