"""--report-html, in Chromium where it matters how the page behaves."""

import json
import re
import signal
import sys
from subprocess import PIPE

import pytest

from support import commands
from support.browser import running_browser
from support.commands import finish, only_message, output_of
from support.report_page import Page
from support.watched_jobs import as_argument

REPORT = ["--report-html", "page.html"]
MARKUP = "</script></pre></title><img src=x onerror=alert(1)><!--<script>&lt;{{data}}\"'"
# Rank 1 gets stuck in a function whose name is its first argument. The others wait for it.
HANG = """
import os, sys, time, xrun
xrun.init()
os.write(1, b"\\x1b[1mready\\x1b[0m\\n 10%\\r100%\\n")
def stuck():
    os.write(2, os.fsencode(sys.argv[1]) + b"\\n")
    time.sleep(1000)
stuck.__code__ = stuck.__code__.replace(co_name=sys.argv[2])
stuck() if xrun.rank() == 1 else xrun.barrier()
"""


@pytest.fixture(scope="module")
def browser():
    with running_browser() as running:
        yield running


@pytest.fixture
def path(xrun):
    return xrun.directory / "page.html"


def scripted(*steps):
    return ["scripted_libxrun", *map(as_argument, ["init", *steps, "finalize"])]


def assert_is_sound(browser, path):
    assert browser.heard("Runtime.exceptionThrown") + browser.heard("Log.entryAdded") == []
    assert browser.heard("Page.javascriptDialogOpening") == []
    asked_for = [each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")]
    assert asked_for == [path.as_uri()]
    assert (len(browser.texts("script")), browser.texts("img")) == (2, [])


def box_of(browser, canvas):
    """The plot, without its axes."""
    box = browser.evaluate(f"byId({canvas!r}).getBoundingClientRect().toJSON()")
    left, right, top, bottom = browser.evaluate("[LEFT, RIGHT, TOP, BOTTOM]")
    return box["left"] + left, box["top"] + top, box["right"] - right, box["bottom"] - bottom


def point_in(browser, canvas, across, down):
    left, top, right, bottom = box_of(browser, canvas)
    return left + (right - left) * across, top + (bottom - top) * down


def colour_at(browser, canvas, across, down):
    x, y = point_in(browser, canvas, across, down)
    return browser.evaluate(
        f"""(chart => {{
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            const {{left, top}} = chart.getBoundingClientRect();
            pen.drawImage(chart, Math.ceil(left - {x}), Math.ceil(top - {y}));
            return [...pen.getImageData(0, 0, 1, 1).data];
        }})(byId({canvas!r}))"""
    )


def test_a_hang_opens_with_its_culprit_and_the_ranks_text_stays_text(
    xrun, build_dir, browser, path
):
    (xrun.directory / "hang.py").write_text(HANG)
    argument = MARKUP.encode() + b"\xff\x07\xe2\x80\xaeend"
    shown = MARKUP + r"\xff\x07\xe2\x80\xaeend"
    program = [sys.executable, "hang.py", argument, MARKUP]
    options = ["--report", "report.json", "--stall-timeout", 2, "-np", 3]
    python_path = {"PYTHONPATH": str(build_dir / "lib/python")}
    result = xrun(*REPORT, *options, *program, env=python_path, errors="replace")
    report = json.loads((xrun.directory / "report.json").read_text())
    assert (result.returncode, report["culprit"]) == (124, 1)

    for scripts in [False, True]:
        browser.open(path, scripts=scripts)
        assert_is_sound(browser, path)
        assert browser.texts("body > :first-child h1") == ["Timed out"]
        assert browser.texts("#culprit")[0].startswith("Culprit: rank 1 on ")
        assert browser.texts("#reason") == [report["reason"]]
        assert shown in browser.texts("#command")[0] and shown in browser.evaluate("document.title")
        assert browser.texts("#output pre")[0] == f"ready\n100%\n{shown}"
        assert browser.texts("#stacks pre")[0].startswith(f"{MARKUP} (")
        assert browser.texts("#holdups td")[0].startswith("rank 1 on ")
    assert "barrier (" in browser.texts("#stacks pre")[-1]
    # What the ranks do about the timeout is not their work.
    world = Page(path).worlds[0]
    last_moment = (world["ending"] + world["from"] + world["ranks"][0][3]) / 2
    browser.evaluate(f"show({{...whole, from: {last_moment - 1}, to: {last_moment + 1}}})")
    browser.mouse("Moved", *point_in(browser, "states", 0.5, 0.1))
    assert browser.texts("#tip")[0].splitlines()[1].startswith("ending, since")
    drawn = "rgb({}, {}, {})".format(*colour_at(browser, "states", 0.5, 0.1))
    key = "getComputedStyle(document.querySelector('#key-ending i')).backgroundColor"
    assert drawn == browser.evaluate(key)

    # The policy is a second line of defence.
    browser.evaluate("document.body.insertAdjacentHTML('beforeend', '<p onclick=\"hit=1\">')")
    assert browser.evaluate("document.body.lastChild.click(), typeof hit") == "undefined"


def test_ten_thousand_ranks_show_the_one_that_is_odd(build_dir, browser, path):
    writer = build_dir / "tests/programs/bin/made_up_page"
    path.write_text(output_of(commands.run([writer, 10000, 6131, 2718, MARKUP], timeout=120)))
    assert path.stat().st_size < 4e6
    browser.open(path)
    assert browser.texts("h1") == ["Timed out after 2 restarts"]
    assert browser.texts("#holdups td")[::4] == [f"rank 6131 on {MARKUP}766"]
    assert browser.texts("#stacks summary a") == [f"rank 2718 on {MARKUP}339"]
    assert len(browser.texts("#output pre")) == len(browser.texts("#stacks pre")) == 2

    slow, usual = (0.64, 0.6150), (0.64, 0.4)
    for canvas in ["states", "heat"]:
        odd, other = (colour_at(browser, canvas, *place) for place in [slow, usual])
        assert abs(sum(odd) - sum(other)) > 150
    browser.mouse("Moved", *point_in(browser, "states", *slow))
    assert browser.texts("#tip")[0].startswith(f"rank 6131 on {MARKUP}766\n")

    for kind, place in [("Pressed", (0.5, 0.5)), ("Moved", (0.7, 0.7)), ("Released", (0.7, 0.7))]:
        browser.mouse(kind, *point_in(browser, "states", *place))
    assert browser.texts("#states-note") == ["Each row shows the least usual of 21 ranks"]
    browser.evaluate("document.querySelector('#culprit a').click()")
    assert browser.texts("#found")[0].startswith(f"rank 2718 on {MARKUP}339: attempt 2, pid 4000")
    assert browser.texts("#states-note") == [""]
    browser.evaluate("byId('find').select()")
    browser.call("Input.insertText", text=f"{MARKUP}7")
    assert browser.texts("#found") == [f"{MARKUP}7 has 8 ranks, from 56 to 63"]
    assert_is_sound(browser, path)


def test_a_slow_rank_that_changes_is_followed(xrun, browser, path):
    steps = [*20 * ["2: nap 150", "allreduce 4"], *20 * ["0: nap 80", "allreduce 4"]]
    output_of(xrun(*REPORT, "-np", 4, *scripted(*steps)))
    assert Page(path).worlds[0]["slow"] == [2, 0]
    for scheme, is_light in [("light", True), ("dark", False)]:
        browser.open(path, scheme)
        assert_is_sound(browser, path)
        assert browser.texts("h1") == ["Succeeded"]
        assert (min(colour_at(browser, "heat", 0.5, 0.37)[:3]) > 128) == is_light
    assert re.match(r"Slowest: rank 2 on .*And 1 more", *browser.texts("#slowest"))


def test_an_even_job_blames_nobody(xrun, path):
    output_of(xrun(*REPORT, "-np", 4, *scripted(*40 * ["nap 50", "allreduce 4"])))
    assert "No rank kept the others waiting for long." in Page(path).text("holdups")


def test_restarts_of_a_program_without_calls(xrun, browser, path):
    script = "echo try $XRUN_ATTEMPT; [ $XRUN_ATTEMPT$XRUN_RANK != 01 ] || exit 3"
    output_of(xrun(*REPORT, "-np", 2, "--max-restarts", 1, "sh", "-c", script))
    browser.open(path)
    assert_is_sound(browser, path)
    assert browser.texts("h1") == ["Succeeded after 1 restart"]
    assert browser.texts("#culprit, #stacks") == []
    assert browser.texts("#output pre, #attempts pre") == ["try 1", "try 0"]
    assert re.search("Attempt 0.*rank 1 on .* status 3", browser.texts("#attempts")[0])
    assert "xrun saw no calls" in browser.texts("#holdups")[0]


def test_a_refused_job(xrun, browser, path):
    result = xrun(*REPORT, "--hostfile", "absent", "true")
    browser.open(path)
    assert_is_sound(browser, path)
    assert browser.texts("h1, #reason") == ["Did not start", only_message(result)[len("xrun: ") :]]


def test_a_program_that_is_not_found(xrun, path):
    assert xrun(*REPORT, "-np", 2, "absent").returncode == 127
    assert re.match("Failed .*absent", Page(path).text())


def test_a_rank_that_exits_as_a_requeued_job_does_has_failed(xrun, path):
    assert xrun(*REPORT, "--requeue", "sh", "-c", "exit 99").returncode == 99
    assert Page(path).text().startswith("Failed Culprit: rank 0")


@pytest.mark.parametrize("ending", ["ctrl-c", "timeout", "failure"])
def test_stacks_are_taken_before_the_ranks_are_stopped(xrun, path, ending):
    script = (
        "import os, time\n"
        "def rest(): print(flush=True); time.sleep(1000)\n"
        "rest() if os.environ['XRUN_RANK'] != '0' else exit(input())"
    )
    options = ["--timeout", 3] if ending == "timeout" else []
    job = xrun.start(*REPORT, *options, "-np", 3, sys.executable, "-c", script, stdin=PIPE)
    assert job.stdout.read(2) == "\n\n"
    if ending == "ctrl-c":
        job.send_signal(signal.SIGINT)
    elif ending == "failure":
        print("bad", file=job.stdin, flush=True)
    job.wait(60)
    finish(job)
    page = Page(path)
    title = {"ctrl-c": "Ended by SIGINT", "timeout": "Timed out", "failure": "Failed Culprit"}
    assert page.text().startswith(title[ending])
    assert re.search(r"ranks 1-2 on \S+ taken at \S+ s rest \(<string>:2\)", page.text("stacks"))
    assert "WAITS FOR" in page.text("ranks")


def test_a_rank_that_ends_while_its_stack_is_taken_leaves_nothing_behind(xrun, path, add_file):
    tool = add_file("bin/eu-stack", '#!/bin/sh\nkill "$5"; sleep 0.5')
    script = "[ $XRUN_RANK = 0 ] || { touch up; exec sleep 1000; }\n"
    script += "until [ -e up ]; do sleep 0.02; done; sleep 0.2; exit 3"
    tool_first = {"PATH": f"{tool.parent}:{xrun.env['PATH']}"}
    result = xrun(*REPORT, "-np", 2, "sh", "-c", script, env=tool_first)
    assert re.fullmatch(r"xrun: rank 0 on \S+ exited with status 3\n", result.stderr)
    assert Page(path).text("stacks") == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--report-html", "absent/page.html"], "--report-html: cannot write 'absent/page.html'"),
        ([*REPORT, "--report", "./page.html"], "name the same file"),
    ],
)
def test_a_bad_path_is_refused_before_the_start(xrun, words, message):
    result = xrun(*words, "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in only_message(result)
