"""Makes docs/report.png, from a job in the lab. Run it as root, after a build."""

from support.browser import running_browser
from support.commands import SOURCE_DIR
from support.lab import PREFIX, running_lab

JOB = "xrun -H node1:4,node2:4 --max-restarts 1 --stall-timeout 3 --report-html job.html"

with running_lab(SOURCE_DIR / "build", "-n", "2") as lab, running_browser() as browser:
    lab.write("train.py", (SOURCE_DIR / "tests/programs/troubled_training.py").read_text())
    python_path = {"PYTHONPATH": f"{PREFIX}/lib/python"}
    result = lab.run("head", *JOB.split(), "python3", "train.py", env=python_path)
    assert result.returncode == 124, result.stderr
    browser.open(lab.home / "job.html", width=900)
    (SOURCE_DIR / "docs/report.png").write_bytes(browser.screenshot(down_to="#holdups"))
