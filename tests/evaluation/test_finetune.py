from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import graphcl_lab as lab
from graphcl_core import FineTune, GraphCL
from graphcl_lab.evaluation.finetune import finetune_epochs, predict_outputs
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.evaluation.pretrained import add_unseen_categories
from graphcl_lab.evaluation.targets import read_targets


def test_classifier_outputs_match_training_mode():
    graphs = lab.load("communities")[:90]
    targets = read_targets(graphs)
    pretrained = GraphCL(epochs=0).fit(graphs)
    *_, model = finetune_epochs(pretrained, graphs, targets.values, targets.kind, FinetuneConfig(), 30)
    actual = predict_outputs(model, graphs)
    with torch.no_grad():
        expected = model.method_.train().project(model.encoder_(model.batch(graphs)))
    np.testing.assert_allclose(actual, expected.cpu(), atol=0.05)


@pytest.mark.parametrize("kind", ["multilabel", "regression"])
def test_missing_labels_have_zero_gradient(small, kind):
    model = FineTune(task=kind, output_count=3, epochs=0).fit(small[:2], [[1, np.nan, np.nan], [0, np.nan, 1]])
    (batch := model.batch(small[:2])).graph_ids = torch.arange(2)
    model.method_.compute_loss(batch)["loss"].backward()
    assert (model.head_[-1].bias.grad == 0).tolist() == [False, True, False]


def test_fit_batch_norm_centers_unaugmented_graphs(small):
    model = GraphCL(epochs=0).fit(small)
    model.fit_batch_norm(small)
    np.testing.assert_allclose(model.transform(small).sum(0) / small.num_nodes, 0, atol=0.01)


@pytest.mark.parametrize("encoder", ["auto", "gcn", "molecular", "resgcn", "tempered"])
def test_adding_categories_preserves_embeddings(encoder):
    seen, unseen = (lab.load(pd.DataFrame({"smiles": smiles})) for smiles in (["CCO", "CC", "CCN"], ["CCBr", "C[Si]"]))
    model = GraphCL(encoder=encoder, width=8, epochs=2).fit(seen)
    extended = add_unseen_categories(model, unseen)
    assert {"Br", "Si"} < set(extended.node_encoding_.categories["element"])
    np.testing.assert_allclose(extended.transform(seen), model.transform(seen), atol=1e-4)


def test_predict_fine_tunes_a_stored_run(small, digits):
    run = lab.embed(digits[200:400], epochs=1, width=24).run
    graphs = replace(small, labels=np.where(np.arange(120) < 90, small.labels, np.nan))
    probe = lab.Probe("finetune", finetune_epochs=5, finetune_config=FinetuneConfig(batch_size=12))
    result = lab.predict(graphs, run=run.id, probe=probe)
    assert (result.table["prediction"][90:] == small.labels[90:]).mean() > 0.7
