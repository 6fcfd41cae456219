"""Setting a host up: `covey init`, `covey doctor` and the parts of the image."""
