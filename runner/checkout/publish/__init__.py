"""Takes changes out of a checkout: to a branch, or to the user's working copy."""
