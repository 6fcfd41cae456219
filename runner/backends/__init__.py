"""What runs sandboxes. Each folder implements `wall.backend.Backend`."""
