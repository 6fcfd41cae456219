"""A task's life: prompt, runs, status and resuming."""
