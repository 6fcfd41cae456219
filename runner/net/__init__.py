"""How the host itself connects out: through which proxy, and trusting whom."""
