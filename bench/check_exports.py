#!/usr/bin/env python3
"""Hands `choose`'s exports to each format's own schema or parser. Nothing is launched, and no network is needed.

Usage: check_exports.py FORMAT...

Each format needs its package: skypilot, google-cloud-aiplatform, kubeflow-training or tensorflow.
"""

import json
import os
import sys
from types import SimpleNamespace

import yaml
from real_runs import Json, scalecast, scenario_file

CLUSTERS: Json = {
    "ps_async": {"workers": {"instance": "a2-highgpu-2g"}, "servers": {"count": 2, "instance": "n1-highcpu-16"}},
    "allreduce": {"workers": {"instance": "n1-standard-8+1xT4"}},
}
WORKERS = 3


def skypilot_machines(document: Json) -> int:
    os.environ["SKYPILOT_DISABLE_USAGE_COLLECTION"] = "1"
    import jsonschema
    from sky.utils import schemas

    jsonschema.validate(document, schemas.get_task_schema())
    jsonschema.validate(document["resources"], schemas.get_resources_schema())
    return document["num_nodes"]


def vertex_machines(document: Json) -> int:
    from google.cloud.aiplatform_v1.types import CustomJobSpec

    return sum(pool.replica_count for pool in CustomJobSpec.from_json(json.dumps(document)).worker_pool_specs)


def kubeflow_machines(document: Json) -> int:
    from kubeflow.training import ApiClient

    client = ApiClient()
    job = client.deserialize(SimpleNamespace(data=json.dumps(document)), "KubeflowOrgV1" + document["kind"])
    if client.sanitize_for_serialization(job) != document:
        sys.exit("Kubeflow's models dropped a field")
    roles = job.spec.tf_replica_specs if document["kind"] == "TFJob" else job.spec.pytorch_replica_specs
    return sum(role.replicas for role in roles.values())


def tf_config_machines(document: Json) -> int:
    import tensorflow as tf

    os.environ["TF_CONFIG"] = json.dumps(document)
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
    return sum(cluster.num_tasks(job) for job in cluster.jobs)


PARSERS = {
    "skypilot": skypilot_machines,
    "vertex": vertex_machines,
    "kubeflow": kubeflow_machines,
    "tf_config": tf_config_machines,
}


def check(name: str, strategy: str, cluster: Json) -> None:
    framework = "tensorflow" if "servers" in cluster else "pytorch"
    scenario = {
        "model": "resnet50",
        "training": {"batch_size": 64, "strategy": strategy, "framework": framework},
        "cluster": cluster,
        "search": {"cluster.workers.count": [WORKERS]},
    }
    with scenario_file(scenario) as path:
        exported = path.with_name("exported")
        scalecast("choose", path, "--export", name, "-o", exported)
        machines = PARSERS[name](yaml.safe_load(exported.read_text()))
    if machines != WORKERS + cluster.get("servers", {}).get("count", 0):
        sys.exit(f"{name}, {strategy}: its parser counts {machines} machines")
    print(f"{name}, {strategy}: accepted, with {machines} machines")


if __name__ == "__main__":
    if not sys.argv[1:] or set(sys.argv[1:]) - set(PARSERS):
        sys.exit(__doc__)
    for wanted in sys.argv[1:]:
        for strategy_name, machines_wanted in CLUSTERS.items():
            check(wanted, strategy_name, machines_wanted)
