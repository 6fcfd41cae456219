"""Mirrors, checkouts, change lists and commits. Host git never sees a tree that a run could write."""
