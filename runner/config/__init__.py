"""What people write in files, as models."""
