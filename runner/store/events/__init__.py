"""The event log, and each kind of event in it."""
