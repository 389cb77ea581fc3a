"""The program xrun-rendezvous, and ranks that meet through it on loopback."""

import re
import socket
import subprocess

import pytest

from support.commands import finish, output_of, sorted_lines, wait_until
from support.misbehaviour import ABORTED, PEER_LEFT, TIMEOUT
from support.rendezvous import lines_of
from support.training import assert_loss_falls

HOST = socket.gethostname()
KEY = "a key of sixteen bytes or more"
OPEN = ["embedded", "open"]
GAVE_UP = f"{TIMEOUT}xrun_rendezvous_open: gave up after 300 ms (XRUN_OPT_INIT_TIMEOUT) waiting for"


def said_by(process):
    return output_of(finish(process)).strip()


def first_to_end(processes):
    return wait_until(lambda: next((one for one in processes if one.poll() is not None), None))


def seated(meeting, rank):
    """A process that waits as that rank. Its twin's refusal shows that the server has heard it."""
    twins = [meeting.join(*OPEN, rendezvous_rank=rank) for _ in range(2)]
    twins.remove(refused := first_to_end(twins))
    story = f"rank {rank} is claimed twice: process {twins[0].pid} on {HOST} has it"
    assert said_by(refused).endswith(f"refused this process: {story}")
    return twins[0]


def test_ranks_that_start_first_train_once_it_has_made_the_key(meeting):
    ranks = [meeting.join("train", "--steps", 300) for _ in range(3)]
    server = meeting.serve(3)
    assert_loss_falls("".join(output_of(finish(rank)) for rank in ranks), 3, 1)
    result = finish(server)
    assert (result.returncode, result.stderr) == (0, "xrun-rendezvous: 3 ranks on 1 node\n")
    assert [path.name for path in meeting.key.parent.iterdir()] == ["key"]
    assert meeting.key.stat().st_mode & 0o777 == 0o600
    assert re.fullmatch("[0-9a-f]{64}\n", meeting.key.read_text())


def test_a_second_claim_is_refused_and_the_first_holds(meeting):
    meeting.serve(3)
    first = seated(meeting, 1)
    assert lines_of([meeting.join(*OPEN) for _ in range(2)]) == ["rank 0", "rank 2"]
    assert said_by(first) == "rank 1"


def test_a_rank_is_held_until_its_process_ends(meeting):
    meeting.serve(1, "--keep")
    holder = meeting.join("embedded", "stay", stdin=subprocess.PIPE)
    assert holder.stdout.readline() == "rank 0\n"
    for claim, refusal in [
        (0, "rank 0 is claimed twice"),
        (1, "there is no rank 1; ranks are 0 to 0"),
        ("", "its world has 1 rank, and none is free"),
    ]:
        assert refusal in said_by(meeting.join(*OPEN, rendezvous_rank=claim))
    finish(holder)
    assert said_by(meeting.join(*OPEN)) == "rank 0"


def test_with_keep_it_serves_programs_in_turn(meeting):
    meeting.serve(2, "--keep")
    ranks = [meeting.join("sh", "-c", "probe; probe; probe", rendezvous_rank=n) for n in range(2)]
    assert lines_of(ranks) == 3 * ["ready size=2"]


def test_it_joins_two_xruns_into_one_world(meeting, xrun):
    meeting.serve(4)
    named = [f"XRUN_OPT_RENDEZVOUS={meeting.address}", "XRUN_OPT_RENDEZVOUS_KEY_FILE=key"]
    assert lines_of([xrun.start("-np", 2, "env", *named, "probe") for _ in "ab"]) == [
        "ready size=4"
    ]


def test_a_wrong_key_is_refused_and_harms_nobody(meeting, tmp_path):
    server = meeting.serve(1)
    (tmp_path / "other").write_text(KEY)
    assert said_by(meeting.join(*OPEN, rendezvous_key_file="other")).endswith(
        f"xrun-rendezvous at {meeting.address} has another key than the one in 'other'"
    )
    assert said_by(meeting.join(*OPEN)) == "rank 0"
    assert "refused a caller at 127.0.0.1: it has another key" in finish(server).stderr


def test_a_key_file_reads_alike_however_it_was_saved(meeting, tmp_path):
    meeting.key.write_text(KEY)
    meeting.serve(3)
    for number, text in enumerate([f"{KEY}\n", f"{KEY}\r\n\r\n", f"\ufeff{KEY} "]):
        (tmp_path / str(number)).write_bytes(text.encode())
    ranks = [meeting.join(*OPEN, rendezvous_key_file=number) for number in range(3)]
    assert lines_of(ranks) == ["rank 0", "rank 1", "rank 2"]
    assert meeting.key.read_text() == KEY


def test_junk_and_silence_delay_nobody(meeting):
    meeting.serve(1)
    callers = [socket.create_connection(("127.0.0.1", meeting.port), 20) for _ in range(20)]
    openings = [b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\1\0\0\0\0\x5b" + 5000 * b"x", 9 * b"\0"]
    for caller, junk in zip(callers, openings, strict=False):
        caller.sendall(junk)
        while caller.recv(100):
            pass
    assert said_by(meeting.join(*OPEN)) == "rank 0"
    for caller in callers:
        caller.close()


def test_all_hear_which_ranks_never_came(meeting):
    server = meeting.serve(5)
    ranks = [seated(meeting, 3), meeting.join(*OPEN, rendezvous_rank=0, init_timeout=0.3)]
    story = "ranks 1-2,4 to call xrun_rendezvous_open"
    assert lines_of(ranks) == 2 * [f"{GAVE_UP} {story}"]
    result = finish(server)
    assert result.returncode == 1 and result.stderr.endswith(f"{story}\n")


def test_ranks_without_numbers_are_counted(meeting):
    meeting.serve(3)
    assert finish(meeting.join("probe", init_timeout=0.3)).stderr.endswith(
        f"waiting for 2 of 3 ranks to call xrun_init; those that have are on {HOST}\n"
    )


def test_a_rank_that_dies_while_waiting_is_named(meeting):
    meeting.serve(3)
    survivor = seated(meeting, 0)
    seated(meeting, 2).kill()
    story = f"xrun_rendezvous_open: rank 2 on {HOST} left during xrun_rendezvous_open"
    assert said_by(survivor) == PEER_LEFT + story


def test_a_rank_that_is_interrupted_while_waiting_is_named(meeting):
    meeting.serve(3)
    survivor = seated(meeting, 0)
    meeting.join("embedded", "interrupt-init", rendezvous_rank=1)
    assert said_by(survivor) == f"{ABORTED}xrun_rendezvous_open: rank 1 on {HOST} was interrupted"


def test_a_rank_that_cannot_listen_fails_the_others_at_once(meeting):
    meeting.serve(2)
    ranks = [meeting.join(*OPEN, port_range=meeting.port) for _ in range(2)]
    lines = lines_of(ranks)
    assert len(lines) == 2 and all("no port of XRUN_OPT_PORT_RANGE" in line for line in lines)


def test_a_server_that_ends_or_never_comes_is_named(meeting):
    name = f"xrun-rendezvous at {meeting.address}"
    absent = f"{GAVE_UP} {name} (the key file 'key' does not exist)"
    assert said_by(meeting.join(*OPEN, rendezvous_key_file="key", init_timeout=0.3)) == absent
    server = meeting.serve(2)
    rank = seated(meeting, 0)
    server.terminate()
    assert said_by(rank).endswith(f"{name} ended before all ranks had met")
    finish(server)
    refused = f"{GAVE_UP} {name} (Connection refused)"
    assert said_by(meeting.join(*OPEN, init_timeout=0.3)) == refused


def test_another_service_on_the_port_is_told_apart(meeting):
    meeting.key.write_text(KEY)
    meeting.held.listen()
    rank = meeting.join(*OPEN)
    with meeting.held.accept()[0] as caller:
        caller.sendall(b"SSH-2.0-OpenSSH_9.2\r\n")
        assert said_by(rank).endswith(f"what answers at {meeting.address} is not xrun-rendezvous")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"rendezvous": "localhost"}, "'localhost' is not an address such as node1:29400"),
        ({"rendezvous": "tcp://localhost:1"}, "is not an address"),
        ({"rendezvous": "localhost:65536"}, "is not an address"),
        ({"rendezvous_key_file": ""}, "needs a key file; set XRUN_OPT_RENDEZVOUS_KEY_FILE"),
        ({"rendezvous_key_file": "."}, "cannot read the key file '.': Is a directory"),
        ({"rendezvous_rank": "-1"}, "XRUN_OPT_RENDEZVOUS_RANK takes 0 to 999999, not '-1'"),
        ({"rendezvous": "", "rendezvous_rank": 1}, "_RANK is set, but XRUN_OPT_RENDEZVOUS is not"),
        ({"init_timeout": "soon"}, "XRUN_OPT_INIT_TIMEOUT takes a time"),
    ],
)
def test_a_bad_variable_is_named_without_a_wait(meeting, setting, message):
    assert message in said_by(meeting.join(*OPEN, **setting))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("-n 0", 2, "--ranks takes 1 to 1000000, not '0'"),
        ("--ran 0", 2, "--ranks takes 1 to 1000000, not '0'"),
        ("-n", 2, "'-n' needs a value"),
        ("--key-file= --keep", 2, "'--key-file=' needs a value"),
        ("--rnaks 2", 2, "'--rnaks' is not an option; see --help"),
        ("train", 2, "'train' is not an option; see --help"),
        ("--listen ''", 2, "--ranks, --listen and --key-file are needed"),
        ("--listen 29400", 2, "'29400' is not an address such as node1:29400, :29400 or"),
        ("--listen 127.0.0.1:$busy", 125, "Address already in use"),
        ("--key-file /dev/zero", 2, "the key file '/dev/zero': it has over 4096 bytes"),
        ("--key-file <(echo short)", 2, "has 5 bytes, and needs at least 16"),
        ("--key-file no/key", 2, "cannot make the key file 'no/key': No such file or directory"),
        ("-n 100", 125, "100 ranks need 116 open files, but the limit is 64"),
    ],
)
def test_a_bad_command_line_is_refused_and_leaves_no_key(xrun, meeting, words, status, message):
    meeting.held.listen()
    script = f"ulimit -n 64; xrun-rendezvous -n 2 --listen 127.0.0.1:0 --key-file key {words}"
    result = xrun.shell(script, env={"busy": str(meeting.port)})
    assert result.returncode == status and message in result.stderr, result.stderr
    assert not list(xrun.directory.iterdir())


def test_help_and_version(xrun):
    assert "--key-file FILE" in output_of(xrun.shell("xrun-rendezvous --help"))
    own, launchers = sorted_lines(xrun.shell("xrun-rendezvous --version; xrun --version"))[::-1]
    assert own.split()[1] == launchers.split()[1]
