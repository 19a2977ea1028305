"""Plotly and SVG figures of results. Nothing here imports a widget library or trains a model."""
