"""Headless Chromium, driven through its DevTools pipe. It opens only files."""

import base64
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile

PATIENCE = 120
FLAGS = [
    "--headless",
    "--no-sandbox",  # which root cannot have
    "--no-first-run",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, process):
        self.process = process
        self.unread = b""
        self.last_id = 0
        self.session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ["Page", "Runtime", "Log", "Network"]:
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium is silent"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self._receive()).get("id") != self.last_id:
            pass
        assert "result" in message, message
        return message["result"]

    def open(self, path, scheme="light", scripts=True, width=1100):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)"
        )

    def mouse(self, kind, x, y):
        button = {"button": "none"} if kind == "Moved" else {"button": "left", "clickCount": 1}
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **button)

    def screenshot(self, down_to="footer"):
        """A PNG of the page, as far as the end of that element."""
        width, height = self.evaluate(
            f"[innerWidth, document.querySelector({down_to!r}).getBoundingClientRect().bottom"
            " + scrollY + 13]"
        )
        clip = {"x": 0, "y": 0, "width": width, "height": int(height), "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(shot["data"])


@contextlib.contextmanager
def running_browser():
    assert shutil.which("chromium"), "scripts/test installs Chromium"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Its pipe is descriptors 3 and 4.
        argv = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", "chromium"]
        with subprocess.Popen(
            [*argv, *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": os.environ["PATH"], "HOME": profile, "TMPDIR": profile},
            start_new_session=True,
        ) as process:
            try:
                yield Browser(process)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
