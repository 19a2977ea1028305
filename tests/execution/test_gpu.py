import threading
import time

import pytest
import torch

import graphcl_lab as lab
from graphcl_core import Augmentation, GraphCL, View
from graphcl_core.backends.cuda import PaddedLoader

pytestmark = pytest.mark.gpu


class DropFirst(Augmentation):
    def apply(self, graphs, rng):
        return View.edit(graphs, drop_nodes=graphs.node_ptr[:-1])


def test_training_steps_do_not_synchronize_with_the_host(digits):
    model = GraphCL(epochs=0, device="cuda").fit(digits)
    loader = PaddedLoader(digits, model.views, model.input_spec, batch_size=128, seed=0)
    next(iter(loader))  # copies the feature table to the device
    model.method_.train()
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len([model.method_.compute_loss(batch) for batch in loader]) == 15
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_cuda_sweep_shows_the_same_augmentation_gain_as_the_cpu(digits):
    state = torch.cuda.get_rng_state()
    result = lab.sweep(digits, augmentations=["subgraph"], device="cuda")
    unaugmented, _, augmented = result.table["score"]
    assert not result.failures and augmented > result.controls["untrained"] + 2 > unaugmented + 4
    assert result.run(0).record["settings"]["device"] == "cuda"
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_fine_tuning_with_dropout_runs_concurrently(small):
    from graphcl_lab.evaluation.finetune_config import FinetuneConfig

    probe = lab.Probe("finetune", finetune_epochs=40, finetune_config=FinetuneConfig(batch_size=32, dropout=0.2))
    result = lab.sweep(small, "settings", encoder="molecular", epochs=3, seeds=2, probe=probe, device="cuda")
    assert not result.failures and result.table["score"][0] > 85


def test_user_defined_augmentation_runs_in_worker_processes(small):
    result = lab.sweep(small, augmentations=[DropFirst()], seeds=1, epochs=2, workers=2, device="cuda")
    assert not result.failures and result.table["score"].min() > 60


def test_stopped_sweep_stores_no_partial_run(digits):
    thread_count, sweep = threading.active_count(), lab.plan_sweep(digits, epochs=100_000, device="cuda")
    threading.Timer(3, sweep.stop).start()
    assert not sweep.finish(progress=False).finished
    while threading.active_count() > thread_count:
        time.sleep(0.05)
    assert lab.RunStore().table().empty
