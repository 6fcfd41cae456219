"""One run in one sandbox: a RunSpec goes in, a RunResult comes out."""
