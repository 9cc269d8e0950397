"""Every use of Ray's private code, each with the reason why no public interface serves.

`tests/execution/ray/test_internals.py` checks them against the installed Ray. Each function
imports what it needs, because the command has no use for Ray Train, nor the launcher for Tune.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

UNNEEDED_CALLBACKS = ("PlacementGroupCleanerCallback", "DatasetsCallback")


@contextmanager
def lean_head() -> Iterator[None]:
    """Make `ray.init` start a head with three changes, for which it has no options.

    - It has no dashboard process, which with the dashboard off only reports usage statistics.
    - It has no autoscaler, because a private instance has a fixed set of nodes.
    - Its agent takes any free port. Beside another Ray, it would try the usual one for 4 s.
    """
    from ray._private.node import Node

    start = Node.start_head_processes

    def start_fewer(node: Any) -> None:
        node._ray_params.update(no_monitor=True, dashboard_agent_listen_port=0)
        node.start_api_server, node._webui_url = lambda **_: None, ""
        start(node)

    Node.start_head_processes = start_fewer
    try:
        yield
    finally:
        Node.start_head_processes = start


def job_with_path() -> Any:
    """Return a config for `ray.init` that starts its workers' `sys.path` as this process's began.

    Ray would add the working folder too, even if the command does not import from it. A folder
    named `trialtree` there, such as the clone, would then hide the package.
    """
    from ray.job_config import JobConfig

    # Importing Ray has put a folder of its own first.
    folder = os.path.abspath(next(f for f in sys.path if not f.endswith("thirdparty_files")))

    class WithPath(JobConfig):
        def _serialize(self) -> Any:
            self._py_driver_sys_path = [folder]
            return super()._serialize()

    return WithPath()


@cache
def keep_starting_drivers() -> None:
    """Stop Tune from abandoning a starting driver when an idle one could run its trial.

    With short trials, no new driver would ever become ready, and each would leave a process
    behind. The only public alternative, `reuse_actors=False`, starts a process for every trial.
    Once the last trial has been handed out, a new driver is of no use, and Tune may abandon it.
    """
    from ray.tune.execution.tune_controller import TuneController

    reuse = TuneController._maybe_reuse_cached_actor

    def reuse_unless_one_is_starting(controller: Any, trial: Any) -> bool:
        starts = trial in controller._trial_to_actor and trial not in controller._resetting_trials
        if starts and not controller._search_alg.is_finished():
            return False
        return bool(reuse(controller, trial))

    TuneController._maybe_reuse_cached_actor = reuse_unless_one_is_starting


@cache
def lean_trainer() -> Any:
    """Return the base class of `TorchTrainer`, without three services that have no switch.

    `TorchTrainer` itself adds only a default backend and an import of torch.

    - The cleaner of placement groups needs the dashboard, which a private Ray doesn't run, and
      would search the machine for one every second. No placement group outlives the command.
    - Data comes from the store, so Ray Data's process would only slow a group's start.
    - The autoscaler already sees a group's placement group, which ends with the sweep. Ray Train's
      additional reservation would keep the nodes for three more minutes.

    A trainer's `on_controller` runs in its controller. Only by ending that can a request for
    workers be withdrawn, and Ray Train keeps its handle to itself.
    """
    from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class NoReservation(FixedScalingPolicy):
        on_controller: Callable[[], None] | None = None

        def after_controller_start(self, train_run_context: Any) -> None:
            if self.on_controller:
                self.on_controller()

        def _maybe_send_resource_request(self) -> None:
            pass

    class LeanTrainer(DataParallelTrainer):
        on_controller: Callable[[], None] | None = None

        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()
            return [c for c in callbacks if type(c).__name__ not in UNNEEDED_CALLBACKS]

        def _initialize_and_run_controller(self, **parts: Any) -> Any:
            parts["scaling_policy"] = NoReservation(self.scaling_config)
            parts["scaling_policy"].on_controller = self.on_controller
            return super()._initialize_and_run_controller(**parts)

    return LeanTrainer


def end_controller(controller: Any) -> None:
    """End a trainer's controller, and its placement group, which would outlast it.

    Ray's public table of placement groups does not say who has created each.
    """
    import ray
    from ray._private.state import state
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData
    from ray.util.placement_group import PlacementGroup

    ray.kill(controller)
    table = state._connect_and_get_accessor().get_placement_group_table()
    for entry in map(PlacementGroupTableData.FromString, table):
        if entry.creator_actor_id == controller._actor_id.binary():
            id_ = ray.PlacementGroupID(entry.placement_group_id)
            ray.util.remove_placement_group(PlacementGroup(id_))


def autoscaler(launch: Mapping[str, Any], folder: Path) -> Callable[[], object]:
    """Return one round of Ray's autoscaler, for the head that this process has started.

    Ray's own process for it would listen on a fixed port, and keep its provider out of reach.
    """
    from ray._private.worker import global_worker
    from ray.autoscaler.v2.autoscaler import Autoscaler
    from ray.autoscaler.v2.instance_manager.config import FileConfigReader

    (file := folder / "autoscaler.json").write_text(json.dumps(launch))
    reader = FileConfigReader(str(file))
    reader.refresh_cached_autoscaling_config = lambda: None
    return Autoscaler(
        launch["cluster_name"], reader, global_worker.gcs_client
    ).update_autoscaling_state


def draining_nodes() -> dict[str, int]:
    """Return the deadline of each node that is being drained, or 0. `ray.nodes` doesn't tell."""
    from ray._private.state import state

    return state.get_draining_nodes()


def drain(node: str) -> None:
    """Drain a node without a deadline, as `ray drain-node` does. There is no public function."""
    from ray._private.worker import global_worker
    from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION

    global_worker.gcs_client.drain_node(node, DRAIN_NODE_REASON_PREEMPTION, "It ends soon.", 0)


def node_provider(launch: Mapping[str, Any]) -> Any:
    """Return the provider of a cluster's nodes. The public SDK can't list or end single nodes."""
    from ray.autoscaler._private.providers import _get_node_provider

    return _get_node_provider(launch["provider"], launch["cluster_name"])


def lab_state_file(cluster_name: str) -> Path:
    """Return the file in which `ray down` notes that a lab has stopped. Nothing public tells."""
    from ray.autoscaler._private.local.config import get_state_path

    return Path(get_state_path(cluster_name))
