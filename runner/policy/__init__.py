"""The policy model and its pure decisions. No I/O but loading."""
