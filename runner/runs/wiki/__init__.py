"""The agent's memory: its files, which pages a run may have, and the copy that the run gets."""
