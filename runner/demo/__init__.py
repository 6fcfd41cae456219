"""A scripted model and a sample project."""
