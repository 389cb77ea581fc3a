"""Help, the man page and completions, in the real programs; and the links in the docs."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from support.commands import SOURCE_DIR, output_of

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


def flags_in(help_text):
    """Those in its left column."""
    lefts = re.findall(r"(?m)^  (-\S+(?:,? -\S+)*)", help_text)
    names = [name for left in lefts for name in left.replace(",", "").split()]
    return {name.replace("[no-]", form) for name in names for form in ["", "no-"]}


def test_help_fits_a_screen_and_opens_with_examples(xrun):
    lines = output_of(xrun("--help")).splitlines()
    assert len(lines) < 24 and lines[1].startswith("  xrun -np 8 ")
    assert any("--help-all" in line for line in lines)
    for flag in ["--help", "--help-all", "--help-migrating"]:
        assert [line for line in output_of(xrun(flag)).splitlines() if len(line) >= 80] == []


def test_every_flag_in_the_help_is_taken(xrun):
    flags = flags_in(output_of(xrun("--help-all")))
    assert {"-np", "--fanout", "--no-verbose"} < flags
    assert [flag for flag in flags if "unknown option" in xrun("-V", flag).stderr] == []


def test_the_man_page_has_every_flag_and_no_fault(xrun, build_dir):
    if not (shutil.which("man") and shutil.which("nroff")):
        pytest.skip("man is not installed")
    result = xrun.shell(f"man --warnings -l {build_dir}/share/man/man1/xrun.1")
    page = output_of(result)
    assert "@" not in page.replace("SIGNAL@TIME", "")  # a gap of the template
    assert result.stderr == "" and "inside a collective (30 min)" in page
    flags = flags_in(output_of(xrun("--help-all")) + output_of(xrun("--help-migrating")))
    assert flags - set(re.split(r"[\s,]+", page)) == set()


class Shell:
    """An interactive shell on a terminal, in which Ctrl-T prints the line so far and clears it."""

    def __init__(self, argv, setup, env, directory):
        self.terminal, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], env=env | {"TERM": "dumb"}, cwd=directory, **streams
        )
        os.close(theirs)
        self.type(f"{setup}; PS1=; echo '<''<ready>''>'\n")

    def type(self, keys):
        os.write(self.terminal, keys.encode())
        seen = ""
        while not (found := re.search(r"<<(.*)>>", seen)):
            assert select.select([self.terminal], [], [], 60)[0], seen
            seen += os.read(self.terminal, 4096).decode()
        return found[1]

    def complete(self, line):
        return self.type(f"{line}\t\x14").rstrip(" =")

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(params=["bash", "bash-completion", "zsh"])
def shell(request, xrun, build_dir, tmp_path):
    show = 'echo "<""<$READLINE_LINE>"">"; READLINE_LINE='
    setup = f"source {build_dir}/share/bash-completion/completions/xrun; bind -x '\"\\C-t\":{show}'"
    argv = ["bash", "--norc", "-i"]
    if request.param == "bash-completion":
        if not Path(BASH_COMPLETION).exists():
            pytest.skip("bash-completion is not installed")
        setup = f"source {BASH_COMPLETION}; {setup}"
    elif request.param == "zsh":
        if not shutil.which("zsh"):
            pytest.skip("zsh is not installed")
        argv = ["zsh", "-fi"]
        setup = f"fpath+={build_dir}/share/zsh/site-functions; autoload compinit; compinit -uD; "
        setup += 'show() { print "<""<$BUFFER>"">"; BUFFER=; }; zle -N show; bindkey ^T show'
    shell = Shell(argv, setup, xrun.env | {"MY_VARIABLE": "1"}, tmp_path)
    yield shell
    shell.close()


def test_completion(shell, tmp_path):
    (tmp_path / "hosts.txt").touch()
    (tmp_path / "my_folder").mkdir()
    (tmp_path / "my_program").touch(0o755)
    cases = [
        ("xrun --gpus-", "per-rank"),
        ("xrun -np 2 --no-tag", "-output"),
        ("xrun --launcher lib", "ssh2"),
        ("xrun --bind-to=nu", "ma"),
        ("xrun --hostfile hos", "ts.txt"),
        ("xrun -machinefile hos", "ts.txt"),
        ("xrun -x MY_VAR", "IABLE"),
        ("xrun -H a:2,b:2 -x A=1 --mca pml ob1 --dry", "-run"),
        ("xrun -np 2 xrun-ag", "ent"),
        ("xrun -v my_p", "rogram"),
        ("xrun -np 2 my_program hos", "ts.txt"),
        ("xrun -np 2 my_program --gpus-", ""),
        ("xrun -np 1 my_program : -np 2 --wd", "ir"),
    ]
    assert [shell.complete(line) for line, _ in cases] == [line + rest for line, rest in cases]
    assert shell.complete("xrun --wdir my_").rstrip("/") == "xrun --wdir my_folder"


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_somewhere_and_every_page_is_listed():
    patterns = ["*.md", "docs/*.md", "scripts/**/*.md", "tests/**/*.md"]
    broken, listed = [], set()
    for page in (page for pattern in patterns for page in SOURCE_DIR.glob(pattern)):
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
            if page == SOURCE_DIR / "README.md":
                listed.add(target)
    assert broken == []
    assert set(SOURCE_DIR.glob("docs/*.md")) - listed == set()
