"""Defaults from files and XRUN_OPT_* variables."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.commands import SOURCE_DIR, only_message, output_of, run, sorted_lines

EXAMPLE = (SOURCE_DIR / "conf/config.json").read_text()
FULL_EXAMPLE = EXAMPLE.replace('// "', '"')


@pytest.fixture
def write(xrun, tmp_path):
    """Writes the file that this test's xrun reads."""
    path = xrun.env["XRUN_OPT_CONFIG"] = tmp_path / "c.json"
    return lambda content: path.write_text(
        content if isinstance(content, str) else json.dumps(content)
    )


@pytest.fixture
def installed(xrun, tmp_path):
    """An xrun in its own prefix, which reads the usual files."""
    if Path("/etc/xrun/config.json").exists():
        pytest.skip("this machine's /etc/xrun/config.json would take part")
    (tmp_path / "prefix/bin").mkdir(parents=True)
    xrun.program = shutil.copy(xrun.program, tmp_path / "prefix/bin")
    xrun.env["XRUN_OPT_CONFIG"] = ""
    return xrun


def put(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))
    return f"'{path}' line 1"


def shown(xrun, *flags, **env):
    whole = json.loads(output_of(xrun("--show-config", "--json", *flags, env=env)))
    rows = whole["settings"] | whole["env"]
    return {name: (row["value"], row["from"]) for name, row in rows.items()}


def values(xrun, *flags, **env):
    return {name: value for name, (value, _) in shown(xrun, *flags, **env).items()}


def test_each_source_wins_over_the_one_before(installed, tmp_path):
    keys = ["grace", "timeout", "fanout", "max-restarts"]
    site = put(tmp_path / "prefix/etc/xrun/config.json", dict.fromkeys(keys, 1))
    user = put(tmp_path / ".config/xrun/config.json", dict.fromkeys(keys[1:], 2))
    found = shown(installed, "--max-restarts=4", XRUN_OPT_FANOUT="3", XRUN_OPT_MAX_RESTARTS="3")
    assert [found[key] for key in ["init-timeout", *keys]] == [
        ("5 min", "default"),
        ("1 s", site),
        ("2 s", user),
        ("3", "XRUN_OPT_FANOUT"),
        ("4", "flag --max-restarts"),
    ]
    text = output_of(installed("--show-config"))
    assert re.search(rf"(?m)^grace +1 s +{re.escape(site)}$", text)
    assert "not read  /etc/xrun/config.json\n" in text


def test_the_machines_file_comes_first(installed, tmp_path):
    if os.geteuid() != 0 or run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("a private /etc takes root and a mount namespace")
    put(tmp_path / "etc/xrun/config.json", {"grace": 1, "fanout": 1})
    put(tmp_path / "prefix/etc/xrun/config.json", {"fanout": 2})
    inner = f"mount --bind etc /etc && {installed.program} --show-config"
    text = output_of(installed.shell(f"unshare --mount sh -c '{inner}'"))
    assert re.search(r"(?m)^grace +1 s +'/etc/xrun/config.json' line 1$", text)
    assert re.search(r"(?m)^fanout +2 ", text)


def test_where_the_users_file_is(installed, tmp_path):
    put(tmp_path / ".config/xrun/config.json", {"fanout": 1})
    put(tmp_path / "xdg/xrun/config.json", {"fanout": 2})
    put(tmp_path / "other.json", {"grace": 3})
    assert values(installed, XDG_CONFIG_HOME=tmp_path / "xdg")["fanout"] == "2"
    assert values(installed, XDG_CONFIG_HOME="xdg")["fanout"] == "1"
    assert values(installed, HOME="/dev/null")["fanout"] == "32"
    only = values(installed, "--config", "other.json", XRUN_OPT_CONFIG="absent")
    assert (only["fanout"], only["grace"]) == ("32", "3 s")
    assert "cannot read 'absent'" in only_message(installed("--config", "absent", "true"))


def test_a_prefix_that_anyone_can_write_in_is_not_believed(installed, tmp_path):
    put(tmp_path / "prefix/etc/xrun/config.json", {"fanout": 2})
    (tmp_path / "prefix").chmod(0o1777)
    assert values(installed)["fanout"] == "32"
    assert "anyone can write" in only_message(installed("--show-config"))


def test_a_default_takes_effect_and_can_be_undone(xrun, write):
    write({"tag_output": True})
    assert output_of(xrun("echo", "hi")) == "[0] hi\n"
    assert output_of(xrun("echo", "hi", env={"XRUN_OPT_TAG_OUTPUT": ""})) == "[0] hi\n"
    assert output_of(xrun("--no-tag-output", "echo", "hi")) == "hi\n"
    assert output_of(xrun("echo", "hi", env={"XRUN_OPT_TAG_OUTPUT": "0"})) == "hi\n"
    assert output_of(xrun("-l", "echo", "hi", env={"XRUN_OPT_TAG_OUTPUT": "off"})) == "[0] hi\n"
    assert "tag-output is 'true', from '" in xrun("-v", "true").stderr
    assert xrun("sleep", 60, env={"XRUN_OPT_TIMEOUT": "100ms"}).returncode == 124


def test_a_users_file_undoes_the_sites(installed, tmp_path):
    built_in = values(installed)
    site = {"verbose": True, "nic": "lo", "grace": 1, "bind-to": "core", "env": {"A": "1"}}
    user = {"verbose": False, "nic": [], "grace": None, "bind-to": "auto", "env": {"A": None}}
    put(tmp_path / "prefix/etc/xrun/config.json", site)
    put(tmp_path / ".config/xrun/config.json", user)
    assert values(installed) == built_in


def test_the_example_sets_nothing_as_it_stands_and_everything_once_uncommented(xrun, write):
    write(EXAMPLE)
    built_in = shown(xrun)
    assert {origin for _, origin in built_in.values()} == {"default"}
    write(FULL_EXAMPLE)
    found = values(xrun)
    assert [key for key in built_in if found[key] == built_in[key][0]] == []
    assert (found["nic"], found["init-timeout"]) == ("ib0,10.1.0.0/16", "15 min")

    variables = {"XRUN_OPT_" + key.upper().replace("-", "_"): found[key] for key in built_in}
    assert values(xrun, "--config", "/dev/null", **variables) == {k: found[k] for k in built_in}

    undoable = re.findall(r"--\[no-\]([a-z-]+)", output_of(xrun("--help-all")))
    undone = values(xrun, *(f"--no-{key}" for key in undoable))
    unset = {key for key, (value, _) in built_in.items() if value in (None, "false")}
    assert set(undoable) == unset | {"watch"}
    assert [key for key in undoable if undone[key] != built_in[key][0]] == ["watch"]


@pytest.mark.parametrize(
    ("settings", "flags", "key", "value"),
    [
        ({"nic": "ib0"}, "--nic a --nic b", "nic", "a,b"),
        ({"hostfile": "/hosts"}, "-H a", "hostfile", None),
        ({"gpu-bind": "none"}, "--gpus-per-rank 2", "gpu-bind", "shared"),
        ({"bind-to": "numa"}, "--map-by slot:PE=2", "bind-to", "auto"),
        ({"bind-to": "none"}, "--map-by core", "bind-to", "core"),
        ({"oversubscribe": True}, "--nooversubscribe", "oversubscribe", "false"),
        ({"oversubscribe": False}, "-npernode 2", "oversubscribe", "true"),
        ({"output-dir": "logs"}, "--output-filename mine", "output-dir", "mine"),
    ],
)
def test_a_default_gives_way_to_flags(xrun, write, settings, flags, key, value):
    write(settings)
    assert values(xrun, *shlex.split(flags))[key] == value


def test_a_default_hostfile_lies_beside_the_file_and_gives_way_to_a_scheduler(xrun, tmp_path):
    put(tmp_path / "sub/c.json", {"hostfile": "hosts", "output-dir": "~/logs"})
    (tmp_path / "sub/hosts").write_text("mine:2\n")

    def first_host(**env):
        plan = output_of(xrun("--config", "sub/c.json", "--dry-run", "--json", env=env))
        return json.loads(plan)["hosts"][0]["name"]

    assert first_host() == "mine"
    assert first_host(LSB_JOBID="1", LSB_MCPU_HOSTS="granted 2") == "granted"
    assert values(xrun, "--config", "sub/c.json")["output-dir"] == f"{tmp_path}/logs"


def test_variables_in_a_file_give_way_to_the_environment_and_to_flags(xrun, write):
    write({"env": {"A": "a // b,} $HOME", "B": 2, "C": "3", "XRUN_OPT_FRAMEWORKS": 0}})
    result = xrun("-x", "C=flag", "sh", "-c", 'echo "$A" $B $C ${RANK-none}', env={"B": "mine"})
    assert output_of(result) == "a // b,} $HOME mine flag none\n"
    assert shown(xrun, B="mine")["B"] == ("mine", "the environment")


def test_an_xrun_inside_a_rank_does_not_repeat_the_outer_ones_effects(xrun, write, tmp_path):
    write({"tag-output": True, "output-dir": "logs", "grace": 7})
    result = xrun("-v", "xrun", "-np", 2, "echo", "hi")
    assert sorted_lines(result) == ["[0] hi", "[0] hi"] and "[0] xrun" not in result.stderr
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["rank.0"]
    inner = output_of(xrun("xrun", "--show-config"))
    assert re.search("grace +7 s", inner) and "does not hold inside a rank" in inner


def test_the_library_is_not_verbose_against_a_flag(xrun):
    result = xrun("--no-verbose", "printenv", "XRUN_OPT_VERBOSE", env={"XRUN_OPT_VERBOSE": "1"})
    assert (result.stdout, result.stderr) == ("0\n", "")


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-32", "\n"), ("utf-8", "\r")],
)
def test_a_file_is_read_however_it_was_saved(xrun, write, tmp_path, encoding, line_end):
    text = FULL_EXAMPLE.replace('"logs"', '/* café */ "résumé"').replace('16"]', '16",]')
    write(text)
    clean = shown(xrun)
    assert clean["output-dir"][0] == "résumé"
    (tmp_path / "c.json").write_bytes(text.replace("\n", line_end).rstrip().encode(encoding))
    assert shown(xrun) == clean


# An ideographic space, a no-break space, the non-joiner of Persian words, and their kin.
ODD_TEXT = "\u3000a\u3000b\u00a0c\u200cd\u200d\u200b\u2060\u202f\u200fe\ufeff𠮷\u00a0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_strings_reach_the_rank_as_they_were_written(xrun, tmp_path, encoding):
    odd = ODD_TEXT + "\u2028// f"
    settings = json.dumps({"env": {"D": odd}, "output-dir": ODD_TEXT}, ensure_ascii=False)
    (tmp_path / "c.json").write_bytes(f"\ufeff{settings}".encode(encoding))
    assert output_of(xrun("--config", "c.json", "printenv", "D")) == odd + "\n"
    assert (tmp_path / ODD_TEXT / "rank.0").is_dir()

    yaml = f'\ufefftimeline:\n  filename: "{ODD_TEXT}"\nautotune:\n  log_file: {ODD_TEXT}\n'
    (tmp_path / "c.yaml").write_bytes(yaml.encode(encoding))
    show = ["printenv", "HOROVOD_TIMELINE", "HOROVOD_AUTOTUNE_LOG"]
    assert output_of(xrun("--config-file", "c.yaml", *show)) == 2 * (ODD_TEXT + "\n")


def test_pasted_characters_outside_paths_and_variables_do_no_harm(xrun, write, tmp_path):
    text = '{\n  "grace": "7 s", // a "\n  "fanout": 12,\n  "nic": ["lo"], "env": {"A": 1,},\n}'
    write(text)
    clean = shown(xrun)
    pasted = text.replace(" ", "\u00a0").replace("\n", "\u2028").replace('":', '\u200b":')
    pasted = "\ufeff\ufeff" + pasted.replace("12", "1\u200b2").replace("lo", "lo\u200e") + "\n\x1a"
    (tmp_path / "c.json").write_bytes(pasted.encode())
    assert shown(xrun) == clean

    yaml = "controller: gloo \nparams: # a\n  \n  # b\n  cache_capacity\u200b:  32 \n\x1a"
    (tmp_path / "c.yaml").write_bytes(yaml.replace(" ", "\u00a0").encode())
    assert (
        output_of(xrun("--config-file", "c.yaml", "printenv", "HOROVOD_CACHE_CAPACITY")) == "32\n"
    )


@pytest.mark.parametrize("flag", ["--config", "--config-file", "--hostfile"])
@pytest.mark.parametrize(
    ("encoding", "cause"),
    [("latin-1", "line 2 is not UTF-8 (byte 0xE9)"), ("utf-16-le", "without a byte-order mark")],
)
def test_an_encoding_is_never_guessed(xrun, tmp_path, flag, encoding, cause):
    (tmp_path / "saved").write_bytes("\r\n// café\r\n".encode(encoding))
    result = xrun("--dry-run", flag, "saved", "true")
    assert result.returncode == 2 and cause in only_message(result) and "'saved'" in result.stderr


@pytest.mark.parametrize("text", ["", "\n", "// nothing", "/* a */ {} // b"])
def test_a_file_may_set_nothing(xrun, write, text):
    write(text)
    assert output_of(xrun("echo", "hi")) == "hi\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n// a: b\n"garce": 1}', "line 3: unknown key 'garce'; did you mean grace?"),
        ('{"--tagOutput": true}', "did you mean tag-output?"),
        ('{"colour": 1}', "unknown key 'colour'; xrun --config"),
        ('{"np": 2}', "'np' can be given only on the command line"),
        ('{"require-route": "nccl"}', 'set XRUN_OPT_REQUIRE_ROUTE in "env"'),
        ('{"fanout": 2,\n"grace":\n"soon"}', "line 2: grace takes a time such as"),
        ('{"grace": -1}', "not '-1'"),
        ('{"fanout": 1e999}', "line 1 is not JSON"),
        ('{"verbose": "maybe"}', "verbose takes true or false"),
        ('{"launcher": "rsh"}', "launcher takes one of auto, local"),
        ('{"output-dir": true}', "output-dir takes DIR, or null"),
        ('{"output-dir": "a\\u0000b"}', "null character"),
        ('{"nic": ["10.0.0.0/33"]}', "line 1: nic: '10.0.0.0/33' is neither"),
        ('{"grace": [1]}', "grace takes a single value"),
        ('{"grace": 1,\n"grace": 2}', "line 2 repeats 'grace'"),
        ('{"env": ["A=1"]}', "env takes an object"),
        ('{"env": {"A=": "1"}}', "'A=' is no name"),
        ('{"env": {"A": true}}', "'A' takes text or a number"),
        ('{"env": {\n"XRUN_OPT_FRAMEWORK": 0}}', "did you mean XRUN_OPT_FRAMEWORKS?"),
        ('{"grace": 1\n"fanout": 2}', "line 2 is not JSON"),
        ("{\n# no\n}", "line 2 is not JSON (invalid literal): '# no'"),
        ("{,}", "is not JSON"),
        ('{"grace": 1', "is not JSON"),
        ("{} /* open", "is not JSON"),
        ('{}\0{"grace": 1}', "not a text file"),
        ("[1]", "must hold an object"),
        pytest.param('{"nic": ' + 60_000 * "[", "only plain values", id="deep"),
        pytest.param("{}" + 65_535 * " ", "larger than 64 KiB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(xrun, write, text, cause):
    write(text)
    result = xrun("--grace", 5, "true")
    assert result.returncode == 2 and cause in only_message(result) and "c.json" in result.stderr


def test_help_and_status_need_no_sound_file(xrun, write):
    write("{")
    assert [xrun(flag).returncode for flag in ["--help", "--version", "--status"]] == [0, 0, 0]


def test_bad_variables(xrun):
    result = xrun("true", env={"XRUN_OPT_GRACE": "soon"})
    assert result.returncode == 2 and "XRUN_OPT_GRACE takes a time" in only_message(result)
    result = xrun("xrun", "true", env={"XRUN_OPT_TAG_OUPUT": "1"})
    assert result.returncode == 0 and "did you mean XRUN_OPT_TAG_OUTPUT?" in only_message(result)
    assert "give -np on the command line" in only_message(xrun("true", env={"XRUN_OPT_NP": "2"}))


def test_every_variable_that_the_product_names_is_known(xrun):
    folders = "agent common docs launcher rendezvous scheduler_adapters worker_lib"
    pattern = "XRUN_OPT_[A-Z][A-Z_]*"
    names = set(
        output_of(run(["grep", "-rIoh", pattern, *folders.split()], cwd=SOURCE_DIR)).split()
    )
    assert "XRUN_OPT_CHECK_CALLS" in names
    # An unknown one belongs in launcher/cli/settings/other_variables.hpp.
    special = {"CONFIG": "/dev/null", "LAUNCHER": "ssh", "MAP_BY": "node"}
    special |= {"BIND_TO": "none", "GPU_BIND": "none"}
    env = {name: special.get(name.removeprefix("XRUN_OPT_"), "1") for name in names}
    assert xrun("--show-config", env=env).stderr == ""


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--tag-ouput", "--tag-output"),
        ("--no-verbos", "--no-verbose"),
        ("--dry", "--dry-run"),
        ("--showconfig", "--show-config"),
        ("--nci=eth0", "--nic"),
    ],
)
def test_a_mistyped_flag_gets_a_suggestion(xrun, typed, meant):
    result = xrun(typed, "true")
    assert result.returncode == 2 and only_message(result).endswith(f"did you mean {meant}?")
