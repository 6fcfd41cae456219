"""Reads what a repository states about its tests: CI files, compose files and task runners."""
