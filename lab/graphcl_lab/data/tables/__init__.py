"""Reading, joining and writing tables."""
