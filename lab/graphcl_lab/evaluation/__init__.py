"""Splits, probes, controls, metrics, statistics and projection."""
