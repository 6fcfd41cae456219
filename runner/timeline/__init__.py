"""What happened in a task, arranged for the browser, the HTML file and the terminal."""
