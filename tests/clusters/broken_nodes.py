"""A cloud for Ray's autoscaler, whose nodes are only names. Their set-up runs on this machine."""

import itertools
from types import SimpleNamespace

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.v2.instance_manager.subscribers import threaded_ray_installer

from tests.clusters.sealed import WORK

# Ray would wait for 70 s in all between a node's three attempts.
threaded_ray_installer.time = SimpleNamespace(sleep=lambda seconds: None)


class Provider(FakeMultiNodeProvider):
    numbers = itertools.count(1)

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        with self.lock:
            for number in itertools.islice(self.numbers, count):
                self._nodes[f"node-{number}"] = {"tags": dict(tags)}
                (WORK / f"launched-{number}").touch()

    def set_node_tags(self, node_id, tags):
        self.node_tags(node_id).update(tags)

    def _get_ip(self, node_id):
        return "127.0.0.1"

    def _terminate_node(self, node):
        pass
