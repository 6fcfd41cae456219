"""The model's provider: how it is reached, and what a request costs."""
