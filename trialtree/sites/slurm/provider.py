"""The node provider through which Ray's autoscaler asks for worker jobs."""

from typing import Any

from ray.autoscaler import tags as keys
from ray.autoscaler.node_provider import NodeProvider

from trialtree.sites.slurm.slurm_file import SlurmFile
from trialtree.sites.slurm.worker_jobs import WorkerJobs

HEAD, WORKER = "head", "worker"
IDLE_MINUTES = 1
"""How long a job outlasts its last worker group. A new group is requested sooner."""


def launch_config(config: SlurmFile, name: str) -> dict[str, Any]:
    """Return the autoscaler's config for the worker jobs of this file."""
    node = config.node()
    resources = {"CPU": node.cpus, "GPU": len(node.gpus), "memory": node.memory_bytes or 0}
    scripts = ("setup", "head_setup", "worker_setup", "initialization")
    return {f"{script}_commands": [] for script in scripts} | {
        "cluster_synced_files": [],
        "cluster_name": name,
        "max_workers": config.max_jobs,
        "idle_timeout_minutes": IDLE_MINUTES,
        "provider": {
            "type": "external",
            "module": f"{__name__}.{JobProvider.__name__}",
            "disable_node_updaters": True,
        },
        "head_node_type": HEAD,
        "available_node_types": {
            HEAD: {"resources": {}, "node_config": {}, "max_workers": 0},
            WORKER: {"resources": resources, "node_config": {}, "max_workers": config.max_jobs},
        },
    }


class JobProvider(NodeProvider):
    """Notes which nodes are wanted. It never waits for SLURM."""

    jobs: WorkerJobs

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        """Return the coordinating job, and the nodes that are wanted."""
        return [HEAD, *self.jobs.wanted]

    def is_running(self, node_id: str) -> bool:
        """Return true. The autoscaler learns from Ray whether the node has joined."""
        return True

    def node_tags(self, node_id: str) -> dict[str, str]:
        """Return a node's kind and type."""
        kind = HEAD if node_id == HEAD else WORKER
        return {keys.TAG_RAY_NODE_KIND: kind, keys.TAG_RAY_USER_NODE_TYPE: kind}

    def create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> None:
        """Ask for more jobs."""
        for _ in range(count):
            self.jobs.want()

    def terminate_node(self, node_id: str) -> None:
        """Have a node's job cancelled."""
        self.jobs.wanted.pop(node_id, None)
