"""Published experiments, one function each: `lab.reproduce.unsupervised("MUTAG")`.

Each takes `data` (names, files or graphs; defaults to the budget's), `budget` ("quick" or "paper"), any field of
`Budget` as an override, and `device`, `runs`, `workers`, `client` and `progress` as a sweep does.
"""

from graphcl_lab.reproductions.adversarial import adversarial
from graphcl_lab.reproductions.heatmap import heatmap
from graphcl_lab.reproductions.methods import methods
from graphcl_lab.reproductions.semi_supervised import semi_supervised
from graphcl_lab.reproductions.transfer import transfer
from graphcl_lab.reproductions.unsupervised import unsupervised

__all__ = ["adversarial", "heatmap", "methods", "semi_supervised", "transfer", "unsupervised"]
