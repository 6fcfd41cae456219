"""What the host itself says on a forge: reactions, one status comment, questions, answers and remarks."""
