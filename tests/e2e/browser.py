"""Headless Chromium, offline, driven through its DevTools pipe as a person would drive it."""

import base64
import json
import os
import shutil
import subprocess

from harness import wait_until

NAMES = ["chromium-headless-shell", "chromium", "google-chrome"]
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it refuses to run as root with one, and opens only the tests' own files
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
]


def find_chromium():
    return next(filter(None, map(shutil.which, NAMES)), None)


class Browser:
    def __init__(self, program, folder):
        # Chromium reads its commands from descriptor 3, and answers on 4.
        redirect = 'exec "$@" 3<&0 4>&1 </dev/null >&2'
        with open(folder / "chromium.log", "w") as log:
            self.process = subprocess.Popen(
                ["sh", "-c", redirect, "sh", program, *FLAGS, f"--user-data-dir={folder}/profile"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.log = folder / "chromium.log"
        self.unread = b""
        self.calls = 0
        self.events = []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        offline = {"offline": True, "latency": 0, "downloadThroughput": 0, "uploadThroughput": 0}
        self.call("Network.emulateNetworkConditions", **offline)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.stdin.close()  # which tells it to quit
        self.process.wait(timeout=60)
        self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            chunk = os.read(self.process.stdout.fileno(), 1 << 20)
            assert chunk, f"Chromium ended: {self.log.read_text()}"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.calls:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, (script, answer)
        return answer["result"].get("value")

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=False)

    def load(self, path, theme="light"):
        self.call("Page.navigate", url="about:blank")
        self.resize(1400, 900)
        preference = {"name": "prefers-color-scheme", "value": theme}
        self.call("Emulation.setEmulatedMedia", features=[preference])
        self.url = path.as_uri()
        self.events.clear()
        self.call("Page.navigate", url=self.url)

    def open(self, path, theme="light"):
        self.load(path, theme)
        self.settle()

    def settle(self):
        wait_until(lambda: self.evaluate("document.body?.ariaBusy") == "false" or self.problems())
        assert self.problems() == []

    def problems(self):
        """Whatever reached the console or a dialog, and every request but the one for the page."""
        noise = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [
            event
            for event in self.events
            if event["method"] in (*noise, "Page.javascriptDialogOpening")
            or (
                event["method"] == "Network.requestWillBeSent"
                and event["params"]["request"]["url"] not in (self.url, "data:,")
            )
        ]

    def each(self, selector, script):
        """The value of `script` for each element that is on show, which it knows as `each`."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(e => e.checkVisibility()).map(each => {script})")

    def texts(self, selector):
        return self.each(selector, "each.textContent")

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def box(self, selector, text=""):
        """Scrolls to the first such element that holds `text`, and says where it is."""
        return self.evaluate(f"""{{
            const found = [...document.querySelectorAll({json.dumps(selector)})].find(
                each => each.checkVisibility() && each.textContent.includes({json.dumps(text)}));
            found.scrollIntoView({{block: "center"}});
            found.getBoundingClientRect().toJSON();
        }}""")

    def mouse(self, kind, box, across=0.5, down=0.5, **more):
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        self.call("Input.dispatchMouseEvent", type=kind, **place, **more)

    def hover(self, selector, text="", across=0.5, down=0.5):
        self.mouse("mouseMoved", self.box(selector, text), across, down)

    def drag(self, selector, start, end, text="", down=0.5):
        box = self.box(selector, text)
        self.mouse("mousePressed", box, start, down, button="left", buttons=1, clickCount=1)
        self.mouse("mouseMoved", box, end, down, button="left", buttons=1)
        self.mouse("mouseReleased", box, end, down, button="left", clickCount=1)

    def click(self, selector, text="", across=0.5, down=0.5):
        self.drag(selector, across, across, text, down)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)

    def type(self, selector, text):
        self.each(selector, "(each.focus(), each.select())")
        self.call("Input.insertText", text=text)

    def choose(self, selector, text):
        option = f"[...each.options].find(option => option.text.includes({json.dumps(text)}))"
        change = "each.dispatchEvent(new Event('change'))"
        assert self.each(selector, f"({option}.selected = true, {change})")
        self.settle()

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
