"""A real terminal for a test: a shell in tmux, on a socket of its own."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

PROMPT = "ready>"
PATIENCE = 120


class Terminal:
    """Its shell is in the test's folder, with the build first in PATH and a home of its own."""

    def __init__(self, profiler, size=(100, 40), launcher=(), **variables):
        self.folder = profiler.folder
        self.home = profiler.folder / "home"
        # A socket's path must be short.
        self.sockets = tempfile.TemporaryDirectory(prefix="tmux")
        self.environment = profiler.environment(
            **{
                "PATH": f"{profiler.cli.parent}:{os.environ['PATH']}",
                "HOME": self.home,
                "PS1": f"{PROMPT} ",
                "LC_ALL": "C.UTF-8",
                **dict.fromkeys(["TMUX", "NO_COLOR", "PYTHONPATH", "LINES", "COLUMNS"]),
                **variables,
            }
        )
        shell = [*launcher, "bash", "--norc", "--noprofile"]
        self.tmux("new-session", "-d", "-c", self.folder, *shell, ";", "set", "status", "off")
        self.resize(*size)
        self.expect(PROMPT)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.tmux("kill-server")
        self.sockets.cleanup()

    def tmux(self, *arguments):
        socket = Path(self.sockets.name) / "socket"
        command = ["tmux", "-u", "-f", "/dev/null", "-S", socket, *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, encoding="utf-8")

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def send(self, data):
        self.tmux("send-keys", "-H", *(f"{byte:x}" for byte in data))

    def enter(self, text):
        self.send(text.encode() + b"\r")

    def start(self, *command):
        self.enter(f"clear; {shlex.join(map(str, command))}; echo status=$?")

    def open_dashboard(self, *arguments):
        """With --here, so that it sees no job but the test's own."""
        self.start("gpu-profiler", "--here", *arguments)
        self.expect("q Quit")

    def click(self, text):
        """Where `text` first is, on a row with no wide character before it."""
        lines = self.expect(re.escape(text)).string.splitlines()
        row = next(index for index, line in enumerate(lines) if text in line)
        column = lines[row].index(text)
        if self.show("#{mouse_sgr_flag}") == "1":
            self.send(b"".join(b"\x1b[<0;%d;%d%c" % (column + 1, row + 1, end) for end in b"Mm"))
        else:
            self.send(b"".join(b"\x1b[M%c%c%c" % (key, column + 33, row + 33) for key in b" #"))

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def expect(self, pattern, *options):
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern, screen := self.screen(*options), re.MULTILINE)):
            assert time.monotonic() < deadline, f"no {pattern!r} on the screen:\n{screen}"
            time.sleep(0.1)
        return match

    def expect_figures(self, figures):
        for label, value in figures.items():
            self.expect(rf"{re.escape(label)} +{re.escape(str(value))}( |$)")

    def show(self, variables):
        return self.tmux("display-message", "-p", variables).strip()

    def modes(self):
        """What a full-screen program changes. The shell must be waiting in `read`."""
        flags = self.show("#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{wrap_flag}")
        line = subprocess.check_output(["stty", "-g", "-F", self.show("#{pane_tty}")], text=True)
        return flags, line
