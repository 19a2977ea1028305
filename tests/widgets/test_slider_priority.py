from unittest.mock import Mock

import pytest

from graphcl_lab.widgets import slider_priority


@pytest.mark.parametrize(
    ("moving_seconds", "expected"), [(0, slider_priority.IDLE_SECONDS), (100, slider_priority.MAX_DELAY_SECONDS)]
)
def test_training_waits_for_a_moving_slider_but_not_forever(monkeypatch, moving_seconds, expected):
    clock = Mock(now=0.0)

    def sleep(seconds):
        clock.now += seconds
        if clock.now < moving_seconds:
            slider_priority.record_slider_step()

    monkeypatch.setattr(slider_priority, "time", Mock(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(slider_priority, "_release_time", 0.0)
    assert slider_priority.YieldingRemote().wait() and clock.now == 0
    slider_priority.record_slider_step()
    assert slider_priority.YieldingRemote().wait() and clock.now == pytest.approx(expected)
