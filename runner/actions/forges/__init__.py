"""GitLab and GitHub: one set of actions over two back ends."""
