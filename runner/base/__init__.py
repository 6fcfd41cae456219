"""What any part may use: errors, text, files, locks, threads and stopping."""
