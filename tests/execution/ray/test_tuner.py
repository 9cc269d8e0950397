"""Checks the patch to Ray Tune's private code, which an upgrade of Ray may break."""

import inspect
from types import SimpleNamespace
from unittest.mock import Mock

from ray.tune.execution.tune_controller import TuneController

from trialtree.execution.ray import tuner


def reused(method, starting):
    trial, controller = Mock(), Mock(_resetting_trials=set())
    free = controller._actor_cache.pop_cached_object.return_value
    controller._actor_manager = SimpleNamespace(_live_actors_to_ray_actors_resources={free: [0]})
    controller._trial_to_actor = {trial: "starting"} if starting else {}
    controller._actor_to_trial = {"starting": trial} if starting else {}
    return method(controller, trial), controller._remove_actor.called


def test_a_starting_driver_is_not_abandoned_for_an_idle_one():
    assert "self._maybe_reuse_cached_actor(" in inspect.getsource(TuneController)
    assert reused(TuneController._maybe_reuse_cached_actor, starting=True) == (False, False)
    assert reused(TuneController._maybe_reuse_cached_actor, starting=False) == (True, False)
    # When this fails, Tune has fixed the bug, and the patch can be removed.
    assert reused(tuner._reuse_driver, starting=True) == (True, True)
