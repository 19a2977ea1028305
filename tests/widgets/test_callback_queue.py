"""Each update runs a subscribed callback once, and only on consistent state."""

import pytest


@pytest.fixture
def explorer(create_instrument, small):
    return create_instrument("ViewExplorer", small, index=100, removed_nodes=[0]).wait()


@pytest.fixture
def calls(explorer):
    calls = []
    explorer.subscribe("index views dice removed_nodes", lambda: calls.append((explorer.index, explorer.removed_nodes)))
    assert calls.pop() == (100, (0,))
    return calls


def test_slider_move_runs_a_callback_once(explorer, calls, find_control):
    find_control(explorer, "Strength").value = 0.5
    assert len(calls) == 1


def test_update_of_several_traits_runs_a_callback_once(explorer, calls):
    explorer.state.update(removed_nodes=[2], dice=3, index=4)
    assert calls == [(4, (2,))]


def test_callback_runs_after_dependent_traits_are_reset(explorer, calls, small):
    explorer.state.graphs = small[:10]
    assert calls == [(0, ())]


def test_rejected_value_is_not_assigned(explorer, calls):
    with pytest.raises(ValueError, match="index must be an integer"):
        explorer.state.update(index=500)
    assert explorer.index == 100 and calls == []


def test_close_unsubscribes_callbacks(explorer, calls):
    explorer.close()
    explorer.dice = 1
    assert calls == []
