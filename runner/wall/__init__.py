"""What may enter and leave a sandbox."""
