import copy
import math
import threading

import numpy as np
import pytest
import torch
from sklearn.base import clone

from graphcl_core import AttrMask, Augmentation, GraphCL, Identity, NodeDrop, Remote, View
from graphcl_core.loader import ViewLoader, sample_batches


def test_training_lowers_the_loss_and_the_rank(small):
    first, *_, last = GraphCL(epochs=15, backend="reference").fit(small).history_
    assert last["loss"] < first["loss"] - 0.5 and last["rank"] < first["rank"] / 2


def test_training_equals_a_plain_loop_with_weight_decay_and_cosine_schedule(make_graphs):
    graphs, settings = make_graphs(), {"weight_decay": 2.0, "schedule": "cosine", "backend": "reference", "lr": 1e-3}
    model = GraphCL((Identity(), Identity()), encoder="structure2vec", epochs=0, device="cpu", **settings).fit(graphs)
    method = copy.deepcopy(model.method_).train()
    optimizer = torch.optim.AdamW(method.parameters(), weight_decay=2.0)
    for epoch in range(4):
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 + math.cos(math.pi * epoch / 4)) / 2
        optimizer.zero_grad()
        method.compute_loss(model.batch(graphs, graphs))["loss"].backward()
        optimizer.step()
    actual = model.set_params(epochs=4).fit(graphs).method_
    torch.testing.assert_close(actual.state_dict(), method.state_dict(), rtol=0, atol=2e-5)


def test_training_works_under_no_grad_and_reports_divergence(small):
    with torch.no_grad():
        assert len(GraphCL(epochs=1).fit(small).history_) == 1
    with pytest.raises(ValueError, match="The loss became nan"):
        GraphCL(loss=lambda z1, z2: z1.sum() * math.nan, epochs=1).fit(small)


def test_both_views_are_augmented_independently_and_without_labels(small):
    views = []

    class Spy(NodeDrop):
        def apply(self, graphs, rng):
            assert graphs.labels is None
            views.append(super().apply(graphs, rng))
            return views[-1]

    GraphCL((Spy(), Spy()), epochs=1).fit(small)
    first, second = (view.kept_nodes for view in views)
    assert not first.all() and not second.all() and (first != second).any()


@pytest.mark.parametrize(("count", "size"), [(129, 128), (3, 2), (2, 128), (257, 128)])
def test_no_batch_has_a_single_graph(digits, count, size):
    batches = sample_batches(count, size, np.random.default_rng(0))
    assert min(map(len, batches)) > 1 and sorted(np.concatenate(batches)) == list(range(count))
    assert np.isfinite(GraphCL(epochs=1, batch_size=size).fit(digits[:count]).history_[0]["loss"])


@pytest.mark.parametrize("block_size", [1, 20_000, 10**9])
def test_each_batch_holds_new_views_of_its_graphs(small, monkeypatch, block_size):
    monkeypatch.setattr("graphcl_core.loader.AUGMENTATION_BLOCK_SIZE", block_size)
    model = GraphCL(device="cpu").initialize(small)
    loader = ViewLoader(small, (Identity(), NodeDrop(0.5)), model.input_spec, 17, seed=0)
    epochs = [list(loader), list(loader)]
    for batches in epochs:
        assert sorted(torch.cat([batch.graph_ids for batch in batches]).tolist()) == list(range(len(small)))
        for batch in batches:
            expected = small[batch.graph_ids.numpy()]
            assert batch.x[: batch.view_sizes[0]].equal(model.batch(expected).x)
            assert np.abs(batch.graph_sizes[len(expected) :, 0].numpy() - expected.sizes / 2).max() < 1
    assert not epochs[0][0].graph_ids.equal(epochs[1][0].graph_ids)


def test_one_augmentation_for_both_views_gives_distinct_views(small):
    spec = GraphCL(device="cpu").initialize(small).input_spec
    first, second = next(iter(ViewLoader(small, [AttrMask()] * 2, spec, 10, seed=0))).x.chunk(2)
    assert not first.equal(second)


def test_stop_within_an_epoch_leaves_a_usable_model(small):
    remote, calls = Remote(), []

    class Stopping(Augmentation):
        def apply(self, graphs, rng):
            calls.append(1)
            if len(calls) == 6:
                remote.stop()
            return View.edit(graphs)

    model = GraphCL((NodeDrop(), Stopping()), batch_size=30, epochs=1000, device="cpu").fit(small, remote=remote)
    assert [record["epoch"] for record in model.history_] == [1, 1.5] and np.isfinite(model.transform(small)).all()


def test_pausing_and_stepping_do_not_change_the_run(small):
    remote, model, stepped = Remote(), GraphCL(epochs=4, device="cpu"), threading.Semaphore(0)
    remote.pause()
    thread = threading.Thread(target=lambda: [stepped.release() for _ in model.fit_epochs(small, remote=remote)])
    thread.start()
    remote.step()
    assert stepped.acquire(timeout=60) and remote.paused and len(model.history_) == 1
    model.transform(small)
    remote.resume()
    thread.join()
    np.testing.assert_array_equal(model.transform(small), clone(model).fit_transform(small))
