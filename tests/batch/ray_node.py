"""One node of a Ray cluster on loopback. Usage: ray_node.py FOLDER CPUS [HEAD]. It ends with its input.

`ray start` is not used. Even with no dashboard and with usage statistics off, its head runs a process
that asks the clouds' metadata addresses where it is, and reports that statistics are off.
"""

import json
import os
import sys

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

from ray._private.node import Node
from ray._private.parameter import RayParams


class QuietNode(Node):
    def start_api_server(self, **_):
        pass


directory, cpus, head = sys.argv[1], int(sys.argv[2]), next(iter(sys.argv[3:]), None)
quick = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}
parameters = RayParams(
    node_ip_address="127.0.0.1",
    gcs_address=head,
    num_cpus=cpus,
    num_gpus=0,
    object_store_memory=80 << 20,
    temp_dir=directory,
    include_dashboard=False,
    include_log_monitor=False,
    no_monitor=True,
    _system_config=None
    if head
    else quick | {"enable_metrics_collection": False, "enable_worker_prestart": False},
)
node = QuietNode(parameters, head=not head, shutdown_at_exit=True, spawn_reaper=False)
print(json.dumps(node.gcs_address), flush=True)
sys.stdin.read()
