"""The settings, and the other files that people write."""
