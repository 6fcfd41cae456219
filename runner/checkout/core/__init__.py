"""What a checkout is: its directories, its manifest and its lock."""
