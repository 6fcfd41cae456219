"""The model gateway, which screens each request and keeps it within the budget."""
