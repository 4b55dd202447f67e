"""Running a handler against a board in memory: a past case's, or one made up for a test."""
