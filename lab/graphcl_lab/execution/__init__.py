"""The sweep scheduler, its executors, and process set-up."""
