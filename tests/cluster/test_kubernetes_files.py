"""The commands and variables of conf/'s Kubernetes files, with lab nodes in place of pods."""

import pytest
import yaml

from support.commands import SOURCE_DIR, finish, sorted_lines
from support.lab import running_lab

NODES = ["node1", "node2"]
WHERE = ["sh", "-c", "echo $RANK/$WORLD_SIZE $(hostname)"]


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as running:
        yield running


def documents(name):
    return list(yaml.safe_load_all((SOURCE_DIR / "conf" / name).read_text()))


def name_pods(lab, names):
    lines = "".join(f"10.77.0.{index + 1} {name}\n" for index, name in enumerate(names))
    for node in ["head", *NODES]:
        lab.admin(node, f"printf '{lines}' >>/etc/hosts")


def command_of(container):
    """With a program that says where it runs."""
    *words, program = container["command"] + container["args"]
    assert program == "train"
    return words + WHERE


def placed(per_node):
    return [f"{rank}/{2 * per_node} node{rank // per_node + 1}" for rank in range(2 * per_node)]


def test_the_indexed_job(lab):
    service, job = documents("kubernetes-job.yaml")
    name, pod = job["metadata"]["name"], job["spec"]["template"]["spec"]
    assert service["spec"]["selector"] == {"job-name": name}
    assert service["metadata"]["name"] == pod["subdomain"]
    assert job["spec"]["completions"] == job["spec"]["parallelism"] == len(NODES)
    (container,) = pod["containers"]
    (index_variable,) = container["env"]
    gpus = container["resources"]["limits"]["nvidia.com/gpu"]
    folder = container["volumeMounts"][0]["mountPath"]
    mode = pod["volumes"][0]["secret"]["defaultMode"]
    name_pods(lab, [f"{name}-{index}.{pod['subdomain']}" for index in range(2)])

    xruns = []
    for index, node in enumerate(NODES):
        key = f"{folder}/key"
        lab.admin(node, f"mkdir -p {folder}; rm -f {key}; echo {32 * 'ab'} >{key}")
        lab.admin(node, f"chgrp alice {key}; chmod {mode:o} {key}")
        env = {index_variable["name"]: index, "HOME": "/nonexistent"}
        env["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(gpus)))
        xruns.append((node, env))
    results = [
        *map(finish, [lab.start(node, *command_of(container), env=env) for node, env in xruns])
    ]
    assert [sorted_lines(result) for result in results] == [
        placed(gpus)[:gpus],
        placed(gpus)[gpus:],
    ]
    assert [result.stderr for result in results] == ["", ""]


def test_the_mpijob(lab):
    (job,) = documents("kubeflow-mpijob.yaml")
    name, slots = job["metadata"]["name"], job["spec"]["slotsPerWorker"]
    replicas = job["spec"]["mpiReplicaSpecs"]
    count = replicas["Worker"]["replicas"]
    workers = [f"{name}-worker-{index}.{name}.default.svc" for index in range(count)]
    name_pods(lab, workers)
    hostfile = lab.write("hostfile", "".join(f"{worker} slots={slots}\n" for worker in workers))
    operators = {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": hostfile,
        "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
        "OMPI_MCA_orte_set_default_slots": slots,
    }
    (launcher,) = replicas["Launcher"]["template"]["spec"]["containers"]
    # The lab knows its nodes' host keys, and the operator's pods do not.
    hide = "mount --bind /dev/null /etc/ssh/ssh_known_hosts"
    with lab.changed("head", hide, "umount /etc/ssh/ssh_known_hosts"):
        result = lab.run("head", *command_of(launcher), env=operators)
    assert sorted_lines(result) == placed(slots) and result.stderr == ""
