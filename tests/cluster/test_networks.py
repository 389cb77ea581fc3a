"""Finding working addresses on awkward networks. The decoy docker0 is always there."""

import re

import pytest

from support.commands import finish, only_message, output_of, sorted_lines
from support.lab import running_lab

NUMBERS = {"head": 254, "node1": 1, "node2": 2, "node3": 3}
WORKERS = ["node1", "node2", "node3"]
SHOW_ADDRESS = ["sh", "-c", "echo $XRUN_IFNAME $XRUN_ADDR; probe >&2"]
LISTENERS = "ss -Hltnp | grep -E 'xrun|probe'"


@pytest.fixture
def lab(build_dir):
    with running_lab(build_dir, "-n", "3") as running:
        yield running


def addresses(lab, *words, hosts="node[1-3]"):
    """What the ranks are told, after an allreduce over it has worked."""
    result = lab.run("head", "xrun", "--fanout", 2, "-H", hosts, *words, *SHOW_ADDRESS)
    lines = sorted_lines(result)
    assert result.stderr == "ready size=3\n"
    return lines


def add_second_network(lab, node, prefix="10.88.0"):
    address = f"{prefix}.{NUMBERS[node]}/24"
    link = "link add link eth0 name fast0 up type macvlan mode bridge"
    lab.admin(node, f"ip {link}; ip address add {address} dev fast0")


def test_interfaces_may_be_named_differently_on_each_node(lab):
    for node, name in [("node1", "ens3"), ("node2", "bond0")]:
        lab.admin(node, f"ip link set eth0 down; ip link set eth0 name {name} up")
    assert addresses(lab) == ["bond0 10.77.0.2", "ens3 10.77.0.1", "eth0 10.77.0.3"]


def test_no_name_has_to_resolve(lab):
    for node in NUMBERS:
        lab.admin(node, ": >/etc/hosts")
    assert addresses(lab, hosts="10.77.0.[1-3]") == [f"eth0 10.77.0.{n}" for n in (1, 2, 3)]


def test_ipv6_alone_is_enough(lab):
    hosts = "".join(f"fd77::{number} {node}\\n" for node, number in NUMBERS.items())
    for node, number in NUMBERS.items():
        lab.admin(
            node, f"ip -4 address flush eth0; ip address add fd77::{number}/64 dev eth0 nodad"
        )
        lab.admin(node, f"printf '127.0.1.1 {node}\\n{hosts}' >/etc/hosts")
    assert addresses(lab) == [f"eth0 fd77::{number}" for number in (1, 2, 3)]


def test_the_fastest_network_between_workers_wins_unless_nic_says_otherwise(lab):
    for node in WORKERS:
        add_second_network(lab, node)
        # A virtual link's speed is fixed, so a file stands in for the driver's.
        lab.admin(node, "echo 100000 >/tmp/s; mount --bind /tmp/s /sys/class/net/fast0/speed")
    assert addresses(lab) == [f"fast0 10.88.0.{number}" for number in (1, 2, 3)]
    for nic in ["eth0", "10.77.0.0/16"]:
        assert addresses(lab, "--nic", nic) == [f"eth0 10.77.0.{number}" for number in (1, 2, 3)]

    lab.add_firewall("node3", "ip daddr 10.88.0.3 drop")
    assert addresses(lab) == [f"eth0 10.77.0.{number}" for number in (1, 2, 3)]


def test_nccl_gets_every_proved_interface_that_is_as_fast(lab):
    def for_nccl(*words):
        show = ["printenv", "NCCL_SOCKET_IFNAME"]
        return set(sorted_lines(lab.run("head", "xrun", "-H", "node[1-3]", *words, *show)))

    for node in WORKERS[:2]:
        add_second_network(lab, node)
    assert for_nccl() == {"=eth0"}
    add_second_network(lab, "node3")
    assert for_nccl() == {"=eth0,fast0"}
    assert for_nccl("--nic", "fast0") == {"=fast0"}


def test_nic_may_name_a_network_that_the_launcher_lacks_but_not_one_that_a_worker_lacks(lab):
    for node in ["node1", "node2"]:
        add_second_network(lab, node)
    result = lab.run("head", "xrun", "-H", "node[1-3]", "--nic", "fast0", "true")
    assert re.search(
        "node3.*no interface matches --nic fast0.*eth0 10.77.0.3", only_message(result)
    )
    add_second_network(lab, "node3")
    assert addresses(lab, "--nic", "fast0") == [f"fast0 10.88.0.{number}" for number in (1, 2, 3)]


def test_a_firewall_is_explained_and_a_port_range_gets_through(lab):
    for node in NUMBERS:
        lab.add_firewall(node, "tcp dport != { 22, 22000-22009 } tcp flags & (syn|ack) == syn drop")
    result = lab.run("head", "xrun", "-H", "node1", "--start-timeout", 4, "true")
    message = only_message(result)
    assert re.search(
        "node1.*cannot reach the launcher.*10.77.0.254: no answer.*--port-range", message
    )
    assert len(addresses(lab, "--port-range", "22000-22009")) == 3


def test_two_workers_that_cannot_reach_each_other_are_named(lab):
    lab.add_firewall("node2", "ip saddr 10.77.0.1 drop")
    result = lab.run("head", "xrun", "-H", "node[1-2]", "--start-timeout", 4, "true")
    assert result.returncode == 125
    assert re.match("xrun: node(1 cannot reach node2|2 cannot reach node1)", only_message(result))


def test_fifty_jobs_at_once_neither_collide_nor_cross_join(lab):
    # Sizes differ, so a rank in the wrong job would spoil a sum.
    script = """for job in $(seq 50); do
        xrun --launcher local -H a:$((job % 3 + 1)),b:1 probe | sed "s/^/$job /" &
        xrun -np $((job % 3 + 2)) probe | sed "s/^/$job /" &
    done; wait"""
    result = lab.run("node1", "bash", "-c", script)
    assert sorted_lines(result) == sorted(2 * [f"{n} ready size={n % 3 + 2}" for n in range(1, 51)])
    assert result.stderr == ""


def test_jobs_over_ssh_share_hosts_and_a_port_range(lab):
    job = "xrun -H node1:2,node2:1 --port-range 22000-22040 probe"
    result = lab.run("head", "bash", "-c", f"for job in $(seq 8); do {job} & done; wait")
    assert (output_of(result), result.stderr) == (8 * "ready size=3\n", "")


def test_a_one_node_job_listens_on_no_outside_address(lab):
    rank = ["sh", "-c", f"probe >&2; {LISTENERS}; true"]
    for words in (["-np", 2], ["--launcher", "ssh", "-H", "node1"]):
        listeners = sorted_lines(lab.run("node1", "xrun", *words, *rank))
        assert all(" 127.0.0.1:" in line for line in listeners)
    assert "xrun-agent" in output_of(lab.run("head", "xrun", "-H", "node[1-2]", *rank))


def test_junk_and_silence_on_the_launchers_port_do_not_disturb_the_start(lab):
    wait = "until [ -e ~/go ]; do sleep 0.05; done"
    agent = lab.write("slow-agent", f"#!/bin/sh\n{wait}; exec ~/xrun/bin/xrun-agent\n", 0o755)
    words = ["-H", "node[1-2]", "--port-range", "22000-22001", "--agent-path", agent]
    job = lab.start("head", "xrun", *words, "probe")
    pester = """until exec 3<>/dev/tcp/head/$port; do port=$((44001 - port)); sleep 0.05; done
        head -c 100000 /dev/urandom >/dev/tcp/head/$port
        touch go; cat <&3"""
    stranger = lab.start("node3", "bash", "-c", pester, env={"port": 22000})
    assert output_of(finish(job)) == "ready size=2\n"
    assert output_of(finish(stranger)) == ""
