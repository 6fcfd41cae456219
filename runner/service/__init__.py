"""`covey serve`: the queue, heartbeats and web pages."""
