"""What a run has changed in a checkout."""
