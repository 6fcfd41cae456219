"""Each speed target, measured beside its reference in one run. See docs/performance.md."""
