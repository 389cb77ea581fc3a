"""The flags of mpirun, Hydra and horovodrun, in one-node jobs."""

import shlex

import pytest

from support.commands import SOURCE_DIR, only_message, output_of, sorted_lines
from support.plans import placed

CONFIG = (SOURCE_DIR / "tests/data/horovod_config.yaml").read_text()
FROM_CONFIG = {
    "CONTROLLER": "gloo",
    "CPU_OPERATIONS": "gloo",
    "FUSION_THRESHOLD": str(32 << 20),
    "CYCLE_TIME": "2.5",
    "HIERARCHICAL_ALLREDUCE": "1",
    "AUTOTUNE": "1",
    "AUTOTUNE_LOG": "tuning log.csv",
    "AUTOTUNE_GAUSSIAN_PROCESS_NOISE": "0.9",
    "TIMELINE": "timeline.json",
    "STALL_CHECK_DISABLE": "1",
    "STALL_CHECK_TIME_SECONDS": "120",
    "NUM_NCCL_STREAMS": "2",
    "LOG_LEVEL": "INFO",
    "LOG_HIDE_TIME": "0",
}


def added_variables(xrun, line, prefix=""):
    """What a rank has with these flags, and lacks without them."""
    given, plain = (
        dict(entry.split("=", 1) for entry in sorted_lines(xrun(*words, "env")))
        for words in [shlex.split(line), []]
    )
    return {name.removeprefix(prefix): given[name] for name in given.keys() - plain.keys()}


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("-mca btl ^openib --gmca coll ''", {"OMPI_MCA_btl": "^openib", "OMPI_MCA_coll": ""}),
        ("-genv A 1 -genv B=2=3 -env C -4 --allow-run-as-root", {"A": "1", "B": "2=3", "C": "-4"}),
        (r"""--mpi-args="-x 'A=a b' -x B=\\\"\$HOME" --mpi-args=""", {"A": "a b", "B": '"$HOME'}),
        ("--stream-buffering 0 --no-transfer --pmi pmix", {"OMPI_MCA_ompi_stream_buffering": "0"}),
        ("-ordered-output --bind-to :overload-allowed -genv A 1", {"A": "1"}),
        ("--tcp --mpi", {"NCCL_IB_DISABLE": "1"}),
    ],
)
def test_flags_set_variables(xrun, line, variables):
    assert added_variables(xrun, line) == variables


def test_horovods_flags_match_its_config_file(xrun):
    line = """--gloo --fusion-threshold-mb 32 --cycle-time-ms=2.5 --hierarchical-allreduce
        --autotune --autotune-log-file 'tuning log.csv' --autotune-gaussian-process-noise 0.9
        --timeline-filename timeline.json --no-stall-check --stall-check-warning-time-seconds 120
        --num-nccl-streams 2 --log-level INFO --log-with-timestamp"""
    assert added_variables(xrun, line, "HOROVOD_") == FROM_CONFIG


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_config_file_is_read_however_it_was_saved(xrun, tmp_path, encoding, line_end):
    name = "é時𠮷.json"  # two, three and four bytes in UTF-8
    text = CONFIG.replace("timeline.json", name).replace("\n", line_end)
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    assert added_variables(xrun, "--config-file c.yaml", "HOROVOD_") == FROM_CONFIG | {
        "TIMELINE": name
    }


def test_flags_win_over_the_config_file(xrun, tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG)
    found = added_variables(xrun, "--no-autotune --mpi --config-file c.yaml --cycle-time-ms 7")
    assert (found["HOROVOD_AUTOTUNE"], found["HOROVOD_CYCLE_TIME"]) == ("0", "7")
    assert "HOROVOD_CONTROLLER" not in found


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("params:\n  cycle_time: 1\n", "line 2: Horovod has no setting 'params.cycle_time'"),
        ("params:\n  cycle_time_ms: 2,5\n", "line 2: params.cycle_time_ms takes a number"),
        ("autotune: true\n", "line 1: 'autotune' is a section"),
        ("params:\n  cache_capacity: [1]\n", "must be a single value"),
        ("params: &a {cache_capacity: *a}\n", "must be a single value"),
        ("controller: mpi\ncontroller: gloo\n", "line 2 repeats 'controller'"),
        ("controller: nccl\n", "gloo or mpi"),
        ("# nothing\n", "holds no settings"),
        ("controller: mpi\n---\ncontroller: gloo\n", "second document"),
        ("params:\n\tcycle_time_ms: 1\n", "line 2 is not YAML"),
        ("node1 slots=2\n", "line 1 is not like"),
        pytest.param(40_000 * "[", "16 KiB", id="large"),
    ],
)
def test_a_bad_config_file_is_refused_with_the_place(xrun, tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    result = xrun("--config-file", "c.yaml", "true")
    assert result.returncode == 2 and cause in only_message(result)


def test_flags_after_a_colon_hold_for_that_program_alone(xrun, tmp_path):
    (tmp_path / "sub").mkdir()
    show = "sh -c 'echo $XRUN_RANK ${A--} ${B--} ${OMPI_MCA_k--} $(pwd -P) $PWD'"
    line = f"-x A=all -env B first -n 1 {show} : -wdir sub -x A=own -n 1 {show} : "
    assert sorted_lines(xrun(*shlex.split(f"{line} -n 1 -mca k v {show}"))) == [
        f"0 all first - {tmp_path} {tmp_path}",
        f"1 own - - {tmp_path}/sub {tmp_path}/sub",
        f"2 all - v {tmp_path} {tmp_path}",
    ]


def test_output_flags(xrun, tmp_path):
    flags = ["-l", "--merge-stderr-to-stdout", "--output-filename", "logs", "--display-map"]
    result = xrun("-c", 2, *flags, "sh", "-c", "echo oops >&2")
    assert sorted_lines(result) == ["[0] oops", "[1] oops"]
    assert (tmp_path / "logs/rank.1/stdout").read_text() == "oops\n"
    assert result.stderr == "xrun: " + output_of(xrun("-np", 2, "--dry-run"))


def test_a_parameter_for_mpiruns_daemons_is_not_ignored_in_silence(xrun):
    result = xrun("-mca", "oob_tcp_if_include", "eth0", "true")
    assert result.returncode == 0 and "oob_tcp_if_include" in only_message(result)


def test_the_translations_have_a_help_of_their_own(xrun):
    short, long = output_of(xrun("--help-all")), output_of(xrun("--help-migrating"))
    for flag in ["-npernode", "--mca", "--config-file", "--no-stall-check"]:
        assert flag in long and flag not in short


def test_binding_qualifiers_and_parameters(xrun):
    output_of(xrun("--bind-to", "core:overload-allowed,if-supported", "true"))
    remark = only_message(xrun("--mca", "hwloc_base_mem_alloc_policy", "local_only", "true"))
    assert "does not change how xrun starts them" in remark


def test_open_mpi_5s_lists_stand_for_the_older_flags(xrun, tmp_path):
    flags = ["--output", "tag,merge,dir=logs", "--display", "allocation,bindings"]
    result = xrun(*flags, "sh", "-c", "echo oops >&2")
    assert output_of(result) == "[0] oops\n" and (tmp_path / "logs/rank.0/stdout").exists()
    assert "slots" in result.stderr and "rank 0 has CPUs" in result.stderr


def test_a_tuning_file_holds_flags_or_parameters(xrun, tmp_path):
    (tmp_path / "a").write_text("-x A=1 --mca btl self\n")
    (tmp_path / "b").write_text("# as in mca-params.conf\npml = ob1\n")
    found = added_variables(xrun, "--tune a,b")
    assert found == {"A": "1", "OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1"}


def test_intels_s_chooses_who_reads_stdin(xrun):
    result = xrun("-n", 2, "-s", 1, "-l", "cat", input="text\n")
    assert output_of(result) == "[1] text\n"


def test_a_prefix_leads_the_paths(xrun, tmp_path):
    program = tmp_path / "mpi/bin/show"
    program.parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    program.chmod(0o755)
    flags = ["--prefix", tmp_path / "mpi"]
    assert output_of(xrun(*flags, "show")) == f"{tmp_path}/mpi/lib\n"
    result = xrun(*flags, "-x", "LD_LIBRARY_PATH=/other", "show")
    assert output_of(result) == f"{tmp_path}/mpi/lib:/other\n"


PROGRAMS = """# The job's own flags may have a line to themselves.
-genv A all
-n 1 --bind-to none sh -c 'echo $XRUN_RANK $A "#" é'  # a comment

-n 2 --bind-to none -env A own \\
  sh -c 'echo $XRUN_RANK $A'
sh -c 'echo $XRUN_RANK last'"""


@pytest.mark.parametrize(
    ("flag", "encoding", "line_end"),
    [("--app", "utf-8", "\n"), ("-configfile", "utf-8-sig", "\r\n"), ("--app", "utf-16", "\r\n")],
)
def test_programs_come_from_a_file(xrun, tmp_path, flag, encoding, line_end):
    (tmp_path / "app").write_bytes(PROGRAMS.replace("\n", line_end).encode(encoding))
    assert sorted_lines(xrun(flag, "app")) == ["0 all # é", "1 own", "2 own", "3 last"]


@pytest.mark.parametrize(
    ("line", "text", "hosts"),
    [
        ("--rankfile f", "rank 1 = a slot=0\r\n# b\r\nrank 0=b slot=0:0-1;1:*\r\nrank 2=b", "bab"),
        ("--map-by rankfile:file=f -np 1 -H a,b", "rank 0=+n1 slot=0\nrank 1=+n0 slot=0\n", "b"),
        ("--map-by seq --hostfile f", "a\nb\nb\na\n", "abba"),
        ("--hostfile f -H c,a:1", "a slots=2\nb slots=2\nc slots=3\n", "ca"),
        ("--hostfile f -H c,a -np 4", "a slots=2\nb slots=2\nc slots=3\n", "ccca"),
        ("-H c -np 1 p : --hostfile f -H b,a q", "a slots=2\nb slots=2\n", "cba"),
        ("-machinefile f", "a:2 binding=map=0,3\nb binding=domain=socket\n", "aab"),
        ("-configfile f", "-n 1 -host a p :\n:\n-n 2 -host b q", "abb"),
        ("--hostfile f -np 1 -H a p : -np 3 q", "a slots=2\nb slots=2\n", "aabb"),
        ("--hostfile f -np 3 p : --hostfile f -np 1 q", "a slots=2\nb slots=2\n", "aabb"),
        ("--hostfile f --nolocal", "localhost slots=2\nb slots=2\n", "bb"),
    ],
)
def test_files_place_ranks(xrun, tmp_path, line, text, hosts):
    (tmp_path / "f").write_text(text)
    assert placed(xrun, line) == hosts


@pytest.mark.parametrize(
    ("line", "text", "cause"),
    [
        ("--app f", "-n 1 true\n-n x true\n", "'f', line 2: -n takes a number"),
        ("--app f", "-n 1 echo 'a\n", "line 1 has a quote that is not closed"),
        ("--app f", "--app f\n", "only one --app"),
        ("--app f", "# nothing\n", "names no program"),
        ("--app f true", "true\n", "the command line must name none"),
        ("--tune f true", "pml ob1\n", "tuning file 'f', line 1: --tune may hold only flags"),
        ("--app absent", "", "cannot read program file 'absent'"),
        ("-rf f true", "rank 0=a slot=0\nrank 2=a slot=1\n", "no line for rank 1"),
        ("-rf f true", "rank 0=a\nrank 0=b\n", "line 2, 'rank 0=b': rank 0 has a line already"),
        ("-rf f true", "a slots=4\n", "write a line as 'rank 0=host slot=0-3'"),
        ("-rf f true", "rank 0=a slot=x\n", "slot takes CPUs such as"),
        ("-rf f true", "rank 0=-oProxy slot=0\n", "line 1"),
        ("-rf f true", "rank 0=+n1 slot=0\n", "this machine has only 1 host"),
        ("-rf f -np 2 true", "rank 0=a slot=0\n", "places only 1"),
        ("--hostfile f -H b true", "a\n", "which has no 'b'"),
        ("--hostfile f true", "a port=22\na port=23\n", "two ports"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(xrun, tmp_path, line, text, cause):
    (tmp_path / "f").write_text(text)
    result = xrun("--dry-run", *line.split())
    assert result.returncode == 2 and cause in only_message(result)


@pytest.mark.parametrize(
    ("line", "hosts"),
    [
        ("-np 1 -H a p : -H b q", "ab"),
        ("-np 1 -H a p : -f f -n 1 q", "ab"),
        ("-l -n 1 -H a p : -l -n 1 q", "aa"),
        ("--cpu-set 0 -n 1 -H a p : --cpu-set 0 -n 1 q", "aa"),
        ("-n 1 -H a p : --allow-run-as-root -n 1 q", "aa"),
        ("-N 1 -n 1 -H a,b p : -N 1 -n 1 q", "ab"),
        ("--oversubscribe --tag-output -n 1 -H a:1 p : --oversubscribe --tag-output -n 1 q", "aa"),
        ("-mca plm_rsh_args -p22 -n 1 -H a p : -mca plm_rsh_args -p22 -n 1 q", "aa"),
        ("-H a cut -d : -f 1 -n file", "a"),
        ("-H a sort -t : -r -n 3 file", "a"),
        ("-H a grep : -H file", "a"),
    ],
)
def test_a_colon_begins_a_program_if_a_launchers_flags_follow(xrun, tmp_path, line, hosts):
    (tmp_path / "f").write_text("b\n")
    assert placed(xrun, line) == hosts


@pytest.mark.parametrize("flags", ["-l", "--cpu-set 1", "--oversubscribe"])
def test_a_jobs_flag_that_only_a_later_program_has_is_refused(xrun, flags):
    result = xrun(*f"-n 1 echo a : {flags} -n 1 echo b".split())
    assert result.returncode == 2 and "must come before the first program" in only_message(result)


def test_each_program_may_have_a_parameter_for_mpiruns_daemons(xrun):
    program = "--mca oob_tcp_if_include lo -n 1 printenv OMPI_MCA_oob_tcp_if_include"
    result = xrun(*f"{program} : {program}".split())
    assert output_of(result) == "lo\nlo\n" and "oob_tcp_if_include" in only_message(result)


def test_genv_after_a_colon_holds_for_all_programs(xrun):
    line = "-n 1 printenv A : -genv A 1 -n 1 printenv A"
    assert output_of(xrun(*line.split())) == "1\n1\n"


def test_a_colon_that_ends_a_files_line_is_no_argument(xrun, tmp_path):
    (tmp_path / "f").write_text("-n 1 echo a :\n-n 1 echo b :\n")
    assert sorted_lines(xrun("-configfile", "f")) == ["a", "b"]
