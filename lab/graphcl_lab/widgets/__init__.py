"""The instruments and the dashboard: thin views over one shared `State`."""

from graphcl_lab.widgets.dashboard import Dashboard
from graphcl_lab.widgets.embedding_map import EmbeddingMap
from graphcl_lab.widgets.leaderboard import Leaderboard
from graphcl_lab.widgets.loss_explorer import LossExplorer
from graphcl_lab.widgets.pair_heatmap import PairHeatmap
from graphcl_lab.widgets.prediction_explorer import PredictionExplorer
from graphcl_lab.widgets.trainer import Trainer
from graphcl_lab.widgets.view_explorer import ViewExplorer

__all__ = [
    "Dashboard",
    "EmbeddingMap",
    "Leaderboard",
    "LossExplorer",
    "PairHeatmap",
    "PredictionExplorer",
    "Trainer",
    "ViewExplorer",
]
