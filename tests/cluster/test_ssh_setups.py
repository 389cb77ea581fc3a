"""Users' ssh set-ups against a real sshd: which way agents start, and what is refused."""

import re

import pytest

from support import commands
from support.commands import finish, only_message, output_of, sorted_lines
from support.lab import PATH, PREFIX, running_lab

LAUNCHERS = ["auto", "ssh", "libssh2"]
HOST_KEY = "$(cat /etc/ssh/lab_host_key.pub)"
OWN_KNOWN_HOSTS = "GlobalKnownHostsFile /dev/null\n"
STRANGER = "ssh-keygen -q -t ed25519 -N '' -f .ssh/stranger"

# More servers on node1, by port.
SERVERS = {
    2222: "HostKey /tmp/ecdsa\nHostKey /etc/ssh/lab_host_key",
    2223: "HostKey /tmp/rsa",
    2224: "HostKey /tmp/rsa\nHostKeyAlgorithms ssh-rsa",
    2225: "HostKey /etc/ssh/lab_host_key\nKexAlgorithms diffie-hellman-group14-sha1",
    2226: "HostKey /etc/ssh/lab_host_key\nCiphers aes128-cbc",
    2227: "HostKey /etc/ssh/lab_host_key\nMACs hmac-md5",
    2228: "HostKey /etc/ssh/lab_host_key\nCiphers chacha20-poly1305@openssh.com",
    2229: "HostKey /etc/ssh/lab_host_key\nClientAliveInterval 1\nClientAliveCountMax 1",
    2230: "HostKey /etc/ssh/lab_host_key\nRekeyLimit default 1",
    2231: "HostKey /etc/ssh/lab_host_key\nMaxStartups 2",
}


class Alice:
    """The user on head. Her home is the same on all nodes."""

    def __init__(self, lab):
        self.lab = lab

    def sh(self, script):
        return output_of(self.lab.run("head", "sh", "-ec", script))

    def configure(self, text):
        self.lab.write(".ssh/config", text)

    def replace_key(self, options):
        self.sh(f"rm .ssh/id_*; ssh-keygen -q {options}; cat .ssh/*.pub >.ssh/authorized_keys")

    def xrun(self, *options, hosts="node1", program=("/bin/hostname",), under=(), env=None):
        return self.lab.run("head", *under, "xrun", *options, "-H", hosts, *program, env=env)

    def carriers(self, *options, **how):
        """Runs a job that must succeed quietly, and tells what started the agent of each host."""
        result = self.xrun("-v", *options, **how)
        output_of(result)
        assert "try --launcher" not in result.stderr
        return dict(re.findall(r"^xrun: (\S+): agent started by (\w+)", result.stderr, re.M))

    def refusal(self, *options, **how):
        result = self.xrun(*options, **how)
        assert (result.returncode, result.stdout) == (125, ""), result.stderr
        return only_message(result)


@pytest.fixture(scope="module")
def lab(build_dir):
    with running_lab(build_dir, "-n", "2") as lab:
        script = "for type in ecdsa rsa; do ssh-keygen -q -t $type -N '' -f /tmp/$type; done\n"
        for port, config in SERVERS.items():
            script += f"echo '{config}' >/tmp/{port}; /usr/sbin/sshd -f /tmp/{port} -p {port}"
            script += f" -o PidFile=/tmp/{port}.pid -E /tmp/{port}.log\n"
            script += f"until test -s /tmp/{port}.pid; do sleep 0.01; done\n"
        lab.admin("node1", script)
        Alice(lab).sh("cp -a .ssh stock-ssh")
        yield lab


@pytest.fixture
def alice(lab):
    alice = Alice(lab)
    alice.sh("rm -rf .ssh .bashrc scratch; cp -a stock-ssh .ssh; mkdir scratch")
    return alice


@pytest.fixture(scope="module")
def rsa_carrier():
    """libssh2 has RSA with SHA-2 from version 1.11."""
    recent = commands.run(["pkg-config", "--atleast-version=1.11", "libssh2"]).returncode == 0
    return "libssh2" if recent else "ssh"


def trust_extra_key(alice, key_type):
    key = alice.lab.admin("node1", f"cat /tmp/{key_type}.pub")
    alice.lab.write(".ssh/known_hosts", f"* {key}")


def with_ssh_agent(add_keys):
    return ["ssh-agent", "sh", "-ec", f'{add_keys}; exec "$@"', "-"]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_stock_setup(alice, launcher):
    carrier = "ssh" if launcher == "ssh" else "libssh2"
    options = ["--launcher", launcher]
    assert alice.carriers(*options, hosts="node1,node2") == {"node1": carrier, "node2": carrier}
    assert sorted_lines(alice.xrun(*options, hosts="node1,node2")) == ["node1", "node2"]


def test_debians_config_with_hashed_known_hosts(alice):
    config = alice.lab.write(
        "scratch/ssh_config",
        "Include /etc/ssh/ssh_config.d/*.conf\nHost *\n    SendEnv LANG LC_*\n"
        "    HashKnownHosts yes\n    GSSAPIAuthentication yes\n",
    )
    alice.configure(OWN_KNOWN_HOSTS)
    alice.lab.write(".bashrc", "echo $LC_PAPER >scratch/sent\n")
    target = "/etc/ssh/ssh_config"
    with alice.lab.changed("head", f"mount --bind {config} {target}", f"umount {target}"):
        alice.sh("ssh -o StrictHostKeyChecking=accept-new node1 true")
        assert alice.carriers(env={"LC_PAPER": "C"}) == {"node1": "libssh2"}
    assert alice.sh("cut -c1-3 .ssh/known_hosts; cat scratch/sent") == "|1|\nC\n"


def test_alias_with_port_on_a_server_that_accepts_no_variables(alice):
    alice.configure(OWN_KNOWN_HOSTS + "Host big\n HostName node1\n Port 2222\n")
    alice.sh(f"echo [node1]:2222 {HOST_KEY} >.ssh/known_hosts")
    assert alice.carriers(hosts="big", env={"LANG": "C"}) == {"big": "libssh2"}


def test_home_comes_from_the_password_entry(alice):
    assert alice.carriers(env={"HOME": "/tmp"}) == {"node1": "libssh2"}


@pytest.mark.parametrize("launcher", ["ssh", "libssh2"])
def test_user_at_host_wins_over_the_config(alice, launcher):
    alice.configure("User nobody\n")
    assert output_of(alice.xrun("--launcher", launcher, hosts="alice@node1")) == "node1\n"
    assert "nobody" in alice.refusal("--launcher", launcher)


def test_only_the_host_behind_a_proxy_takes_the_program(alice):
    alice.configure("Host node2\n ProxyJump node1\n")
    assert alice.carriers(hosts="node1,node2") == {"node1": "libssh2", "node2": "ssh"}
    message = alice.refusal("--launcher", "libssh2", hosts="node2")
    assert re.search("node2.*ProxyJump.*line 2.*--launcher ssh", message)


@pytest.mark.parametrize(
    "config",
    [
        "Match host node1\n Port 22",
        "Ciphers aes256-ctr",
        "ControlMaster auto\nControlPath /tmp/%C\nControlPersist 1",
        "IgnoreUnknown UseKeychain\nUseKeychain yes",
        "Port 2228",  # a server with no cipher that libssh2 has
    ],
)
def test_what_libssh2_cannot_honour_takes_the_program(alice, config):
    alice.configure(config)
    assert alice.carriers() == {"node1": "ssh"}


@pytest.mark.parametrize("launcher", ["ssh", "libssh2"])
def test_config_for_interactive_use_does_no_harm(alice, launcher):
    alice.configure(
        "RequestTTY force\nRemoteCommand tmux\nStdinNull yes\nSessionType none\nForwardX11 yes\n"
        "ForkAfterAuthentication yes\nLocalForward 22 node2:22\nExitOnForwardFailure yes\n"
        "ServerAliveInterval 60\nConnectTimeout 30\n"
    )
    assert alice.carriers("--launcher", launcher) == {"node1": launcher}


def test_config_that_others_can_write_is_refused_by_ssh(alice):
    alice.lab.write(".ssh/config", "Port 22\n", 0o666)
    assert "Bad owner or permissions" in alice.refusal()


def test_wrapper_in_path_is_used(alice):
    alice.lab.write("scratch/ssh", '#!/bin/sh\n: >scratch/used\nexec /usr/bin/ssh "$@"\n', 0o755)
    assert alice.carriers(env={"PATH": f"/home/alice/scratch:{PATH}"}) == {"node1": "ssh"}
    assert (alice.lab.home / "scratch/used").exists()


def test_no_ssh_program_is_needed(alice):
    env = {"PATH": f"{PREFIX}/bin"}
    assert alice.carriers(env=env) == {"node1": "libssh2"}
    alice.configure("ProxyJump node2\n")
    assert re.search("ProxyJump.*no ssh program", alice.refusal(env=env))


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize(
    ("known_hosts", "ssh_says", "libssh2_says"),
    [
        (f"node2 {HOST_KEY}", "Host key verification failed", "no host key"),
        ("node1 $(cat .ssh/stranger.pub)", "has changed", "differs"),
        (f"node1 {HOST_KEY}\n@revoked * {HOST_KEY}", "revoked", "revoked"),
        (f"@cert-authority * {HOST_KEY}", "Host key verification failed", "no host key"),
    ],
    ids=["unknown", "changed", "revoked", "authority"],
)
def test_bad_host_key_is_refused(alice, launcher, known_hosts, ssh_says, libssh2_says):
    alice.configure(OWN_KNOWN_HOSTS)
    alice.sh(f'{STRANGER}; echo "{known_hosts}" >.ssh/known_hosts')
    message = alice.refusal("--launcher", launcher)
    assert "node1" in message
    assert (libssh2_says if launcher == "libssh2" else ssh_says) in message


def test_new_host_is_accepted_by_the_program_and_known_next_time(alice):
    alice.configure(OWN_KNOWN_HOSTS + "StrictHostKeyChecking accept-new\n")
    assert alice.carriers() == {"node1": "ssh"}
    assert alice.carriers() == {"node1": "libssh2"}


def test_host_key_on_file_decides_the_type(alice, rsa_carrier):
    alice.configure(OWN_KNOWN_HOSTS + "Port 2222\n")
    trust_extra_key(alice, "ecdsa")
    assert alice.carriers() == {"node1": "libssh2"}
    alice.configure(OWN_KNOWN_HOSTS + "Port 2223\n")
    trust_extra_key(alice, "rsa")
    assert alice.carriers() == {"node1": rsa_carrier}


@pytest.mark.parametrize("port", [2224, 2225, 2226, 2227], ids=["sha1", "kex", "cipher", "mac"])
def test_retired_algorithms_are_refused(alice, port):
    alice.configure(f"Port {port}\n")
    trust_extra_key(alice, "rsa")
    assert "key exchange failed" in alice.refusal("--launcher", "libssh2")


def test_ecdsa_key_is_tried_after_a_refused_one(alice):
    alice.replace_key("-t ecdsa -N '' -f .ssh/work")
    alice.sh(STRANGER)
    alice.configure("IdentityFile ~/.ssh/stranger\nIdentityFile ~/.ssh/work\n")
    assert alice.carriers() == {"node1": "libssh2"}


def test_rsa_key_wastes_no_connection(alice, rsa_carrier):
    alice.replace_key("-t rsa -b 2048 -N '' -f .ssh/id_rsa")
    alice.configure("Port 2222\n")
    alice.lab.admin("node1", ": >/tmp/2222.log")
    assert alice.carriers() == {"node1": rsa_carrier}
    assert alice.carriers(under=with_ssh_agent("ssh-add -q")) == {"node1": rsa_carrier}
    assert "preauth" not in alice.lab.admin("node1", "cat /tmp/2222.log")


def test_key_with_a_passphrase_works_only_from_ssh_agent(alice):
    alice.replace_key("-t ed25519 -a 1 -N secret -f .ssh/id_ed25519")
    askpass = alice.lab.write("scratch/ask", "#!/bin/sh\n: >scratch/asked\necho secret\n", 0o755)
    env = {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": ":0"}
    assert "Permission denied" in alice.refusal(env=env)
    assert "passphrase" in alice.refusal("--launcher", "libssh2", env=env)
    alice.configure("Host node1\n ProxyJump node2\n")
    assert "Permission denied" in alice.refusal(env=env)
    assert not (alice.lab.home / "scratch/asked").exists()

    under = with_ssh_agent("ssh-add -q")
    assert alice.carriers(hosts="node2", under=under, env=env) == {"node2": "libssh2"}


@pytest.mark.parametrize("launcher", ["ssh", "libssh2"])
def test_chatty_bashrc_does_no_harm(alice, launcher):
    alice.lab.write(".bashrc", "seq 500000; seq 100000 >&2\n")
    result = alice.xrun("--launcher", launcher)
    assert (output_of(result), result.stderr) == ("node1\n", "")


def test_idle_session_outlives_keepalives_and_new_keys(alice):
    alice.configure("HostName node1\nHost strict\n Port 2229\nHost rekeying\n Port 2230\n")
    carriers = alice.carriers(hosts="strict,rekeying", program=["sleep", "4"])
    assert carriers == {"strict": "libssh2", "rekeying": "libssh2"}


def test_many_names_for_one_busy_server(alice):
    alice.configure("HostName node1\nPort 2231\n")
    names = [f"name{number}" for number in range(5)]
    assert sorted(alice.carriers(hosts=",".join(names))) == names


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_stopped_sshd(alice, launcher):
    alice.configure("Port 2299\n")
    assert re.search("node1.*Connection refused", alice.refusal("--launcher", launcher))


def start_job(alice, *words):
    return alice.lab.start("head", "xrun", *words, "hostname")


def test_names_that_resolve_late_are_waited_for(alice):
    # The last is an alias, with a setting that only the program honours.
    alice.configure("Host alias\nHostName late\nCiphers aes128-ctr\n")
    ways = [("auto", "late", "libssh2"), ("libssh2", "late", "libssh2"), ("ssh", "late", "ssh")]
    ways.append(("auto", "alias", "ssh"))
    jobs = [start_job(alice, "-v", "--launcher", way, "-H", host) for way, host, _ in ways]
    for job in jobs:
        notice = next(line for line in job.stderr if "resolve" in line)
        assert re.fullmatch(r"xrun: cannot resolve late yet \(.+\); trying again .* 10 s\n", notice)
    alice.lab.admin("head", "echo 10.77.0.2 late >>/etc/hosts")
    for job, (_, host, carrier) in zip(jobs, ways, strict=True):
        result = finish(job)
        assert output_of(result) == "node2\n"
        assert f"{host}: agent started by {carrier}" in result.stderr


def test_a_name_that_never_resolves_is_given_up(alice):
    jobs = {
        (status, launcher): start_job(alice, "--launcher", launcher, *limit, "-H", "nowhere")
        for launcher in LAUNCHERS
        for status, limit in [(125, []), (124, ["--start-timeout", 4])]
    }
    for (status, _), job in jobs.items():
        result = finish(job)
        assert result.returncode == status
        assert re.search("agent on nowhere: .*resolve.*nowhere", result.stderr.splitlines()[-1])


@pytest.mark.parametrize("launcher", ["ssh", "libssh2"])
def test_the_wait_for_a_name_can_be_interrupted(alice, launcher):
    xrun = f"echo $$; exec xrun --launcher {launcher} --start-timeout 600 -H nowhere true"
    job = alice.lab.start("head", "sh", "-c", xrun)
    assert "for up to 100 s" in job.stderr.readline()
    alice.sh(f"kill -INT {job.stdout.readline()}")
    assert finish(job, timeout=20).returncode == 130


def test_the_program_gets_a_second_try_only_if_it_did_not_log_in(alice):
    fails_once = (
        '#!/bin/sh\n! mkdir scratch/tried 2>/dev/null || exit 255\nexec /usr/bin/ssh "$@"\n'
    )
    alice.lab.write("scratch/ssh", fails_once, 0o755)
    assert alice.carriers(env={"PATH": f"/home/alice/scratch:{PATH}"}) == {"node1": "ssh"}
    # It waits for its ticket, as an agent does. Otherwise ssh may end before it has read that.
    script = "#!/bin/sh\nhead -c1 >/dev/null; echo >>scratch/starts; exit 255\n"
    agent = alice.lab.write("scratch/agent", script, 0o755)
    assert "status 255" in alice.refusal("--launcher", "ssh", "--agent-path", agent)
    assert alice.sh("cat scratch/starts") == "\n"


def test_silent_host_is_named_with_its_step(alice):
    alice.lab.control("cut", "node2")
    try:
        result = alice.xrun("--start-timeout", "2", hosts="node2,node1")
    finally:
        alice.lab.control("heal", "node2")
    assert result.returncode == 124
    assert re.search("node2.*connecting to 10.77.0.2 port 22", only_message(result))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_missing_agent(alice, launcher):
    message = alice.refusal("--launcher", launcher, "--agent-path", "/no such/agent")
    assert re.search("node1.*127.*/no such/agent: No such file", message)


def test_agent_that_dies_is_not_started_again(alice):
    script = "#!/bin/sh\necho once >>scratch/starts; echo oops >&2; kill -KILL $$\n"
    agent = alice.lab.write("scratch/agent", script, 0o755)
    assert re.search("SIGKILL.*oops", alice.refusal("--agent-path", agent))
    assert alice.sh("cat scratch/starts") == "once\n"


RELAXED = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]


@pytest.mark.parametrize(
    "options",
    [
        [word for option in RELAXED for word in ("--ssh-option", option)],
        ["--remote-shell", f"ssh -o {RELAXED[0]} -o{RELAXED[1]}"],
    ],
    ids=["ssh-option", "remote-shell"],
)
def test_an_unknown_host_key_is_taken_only_if_an_option_says_so(alice, options):
    alice.configure(OWN_KNOWN_HOSTS)
    assert "Host key verification failed" in alice.refusal("--ssh-option", "ConnectTimeout=9")
    assert "Host key verification failed" in alice.refusal("--remote-shell", "ssh -4")
    assert alice.carriers(*options) == {"node1": "ssh"}
    assert not (alice.lab.home / ".ssh/known_hosts").exists()


def test_libssh2_honours_an_option_or_names_it(alice):
    alice.configure("Port 1\nHost big\n HostName node2\n")
    options = ["--ssh-option", "Port=2222", "--ssh-option", "HostName node1"]
    assert alice.carriers(*options, hosts="big") == {"big": "libssh2"}
    refusal = alice.refusal("--launcher", "libssh2", "--ssh-option", RELAXED[0])
    assert f"the option '{RELAXED[0]}' is not supported" in refusal


def test_a_mistyped_option_is_named(alice):
    assert "conecttimeout" in alice.refusal("--ssh-option", "ConectTimeout=5")


def test_ssh_as_a_remote_shell_keeps_its_flags_but_not_those_that_cut_off_stdin(alice):
    result = alice.xrun("--remote-shell", "/usr/bin/ssh -ntt -p 2222", program=("env",))
    assert re.search(r"^SSH_CONNECTION=.* 2222$", output_of(result), re.M)
    assert "leaving out ssh's -n, -t" in only_message(result)
    report = alice.xrun("--doctor", "--remote-shell", "ssh -l root").stdout
    assert "authorized_keys" in report
