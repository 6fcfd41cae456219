"""What happened in a task, arranged for reading. The browser, the HTML file and the terminal share it."""
