"""What a repository's CI and harness files lead to: the files that they include, import, link to or run."""
