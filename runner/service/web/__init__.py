"""The pages of `covey serve`, and the checks in front of every route."""
