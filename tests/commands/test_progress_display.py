import io

import pytest

from trialtree.commands import progress_display
from trialtree.commands.progress import SweepState
from trialtree.core.trial import Trial
from trialtree.execution import events
from trialtree.store.records import MetricPoint, StageUse
from trialtree.store.store import Store


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("screen", [io.StringIO(), Terminal()])
def test_progress_shows_trials_stages_sharing_and_time_left(tmp_path, monkeypatch, screen):
    monkeypatch.setattr(progress_display, "QUIET_SECONDS", -1)
    monkeypatch.setattr(SweepState, "elapsed", 60.0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    trials = [Trial(name, "v", {"variant": name, "seed": 1}, {}, None, {}) for name in "ab"]
    state, point = SweepState(2, Store(tmp_path)), MetricPoint("loss", 10, 0.25, 0.0)
    for trial in trials:
        state.add(trial, None)
    for event in [
        events.StageEnded("k1", 2.0),
        *(events.TrialUsed(name, StageUse("first", "k1", 2.0)) for name in "ab"),
        *(events.TrialAdvanced(name, 0.25) for name in "ab"),
        events.TrialWaits("a", "fit", "k2"),
        events.StageStarted("k2"),
        events.StageLogged("k2", [point]),
    ]:
        state.apply(event)
    # A trial that starts waiting later receives the curve so far.
    renamed = point._replace(name=f"x/fit/{point.name}")
    assert state.apply(events.TrialWaits("b", "x/fit", "k2")) == {"b": [renamed]}
    state.apply(events.StageLogged("k2", [point._replace(name="epoch")]))
    with progress_display.Display(state, screen) as shown:
        shown.update()
    text = screen.getvalue()
    assert "1m00s | 0/2 trials | 1 stages executed, 1 shared | about 3m00s left" in text
    assert "fit for a seed=1 and 1 more" in text and "step 10, loss 0.25" in text
    assert ("\x1b" in text) == screen.isatty()
    for elapsed, left in {100.0: 140, 300.0: None}.items():
        monkeypatch.setattr(SweepState, "elapsed", elapsed)
        assert state.seconds_left == left
