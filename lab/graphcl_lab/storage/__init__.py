"""The run store and its cache keys."""
