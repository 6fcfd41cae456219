"""What a project needs in order to build and test, declared or detected, and the snapshots made from it."""
