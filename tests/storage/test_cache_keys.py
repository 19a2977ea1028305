from dataclasses import replace

import numpy as np

from graphcl_core import GAE, AttrMask, GraphCL, Identity, Infomax, NodeDrop, Subgraph
from graphcl_lab.storage import cache_keys
from graphcl_lab.storage.cache_keys import compute_method_digest


def test_method_digest_depends_on_data_and_settings(small):
    base = compute_method_digest(small, GraphCL())
    assert compute_method_digest(replace(small, labels=None, names=small.names[::-1]), GraphCL(threads=1)) == base
    others = [GraphCL(lr=0.02), GraphCL(threads=2), GraphCL((NodeDrop(degree_bias=1), Subgraph()))]
    digests = [compute_method_digest(small, model) for model in others]
    digests += [
        compute_method_digest(small[::-1], GraphCL()),
        compute_method_digest(AttrMask(0.01)(small, 0).graphs, GraphCL()),
        compute_method_digest(small, GraphCL(), "cuda:0"),
    ]
    assert len({base, *digests}) == 7


def test_method_digest_covers_the_components_and_only_their_settings(small):
    identity = (Identity(), Identity())
    models = [GraphCL(identity), GAE(), Infomax(), GraphCL(identity, backend="reference")]
    models += [GraphCL(loss="barlow_twins", redundancy_weight=weight) for weight in (1, 2)]
    digests = [compute_method_digest(small, model) for model in models]
    assert len(set(digests)) == len(models)
    assert compute_method_digest(small, models[-1].set_params(temperature=0.2)) == digests[-1]


def test_data_digest_covers_weights_and_direction(small):
    weights = np.linspace(1, 2, small.num_edges, dtype=np.float32)
    variants = [small, replace(small, directed=True), *(replace(small, edge_weights=w) for w in (weights, 2 * weights))]
    assert len(set(map(cache_keys.compute_data_digest, variants))) == 4


def test_method_digest_covers_the_source_of_the_core(small, tmp_path, monkeypatch):
    assert any(path.match("encoders/gin.py") for path in cache_keys._CORE_FILES)
    monkeypatch.setattr(cache_keys, "_CORE_FILES", [path := tmp_path / "gin.py"])
    digests = []
    for source in ("relu", "tanh", "relu"):
        path.write_text(source)
        digests.append(compute_method_digest(small, GraphCL()))
    assert digests[0] == digests[2] != digests[1]
