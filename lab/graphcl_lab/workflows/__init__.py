"""The functions behind the commands: train, sweep, compare, recommend, embed and predict."""
