"""Supervised models behind `predict`: the candidates, their nested validation, uncertainty and the predictor file."""
