"""Answers for a security reviewer, from the decision code that the gates use."""
