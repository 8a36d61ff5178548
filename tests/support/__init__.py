"""Problem generators, reference implementations and assertions that test modules share."""
