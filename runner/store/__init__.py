"""What happened: the event log, the recording, their folds and the budget."""
