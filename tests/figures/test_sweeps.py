import numpy as np

import graphcl_lab as lab
from graphcl_lab.figures.sweeps import plot_pair_heatmap


def test_heatmap_dims_exactly_the_cells_that_are_not_significant(small):
    sweep = lab.sweep(small, augmentations=["node_drop"], epochs=1, seeds=2, workers=0, progress=False)
    assert sweep.against("majority").table["significant"].all() and not sweep.table["significant"].any()
    for result, is_significant in ((sweep.against("majority"), True), (sweep, False)):
        figure, gains = plot_pair_heatmap(result), sorted(result.table["gain"])
        dimmed, opaque = (sorted(np.array(trace.z)[~np.isnan(trace.z)]) for trace in figure.data[1:])
        assert (dimmed, opaque) == (([], gains) if is_significant else (gains, []))
        for annotation, score in zip(figure.layout.annotations, result.table["score"], strict=True):
            assert f"{score:.1f}" in annotation.text and ("<b>" in annotation.text) == is_significant
