"""The C library's calls (preload/api.h), and this process's link to its collector."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import threading
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint64, c_void_p, py_object
from typing import Any

from . import _loading
from ._paths import ProfilerError

Json = dict[str, Any]
Receiver = Callable[[Json], None]

ATTACHED_LATE = 2
BATCH = 4096  # the collector keeps 20,000 results
NOT_RECORDING = (
    "this process is not being recorded: its collector did not start, or has died. See the line "
    "from gpumemprof on stderr, and collector.log in the run folder."
)


class Engine:
    """Any thread may use it. Marking a region never fails and makes no round trip."""

    def __init__(self) -> None:
        library, attachment = _loading.load()
        # The marks are too brief to be worth giving up the GIL, which may take long to get back.
        brief = ctypes.PyDLL(None, handle=library._handle)

        def bind(source: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
            function = source[f"gpumemprof_v1_{name}"]
            function.restype, function.argtypes = result, arguments
            return function

        self.begin: Callable[[bytes | None, int], int] = bind(
            brief, "region_begin", c_uint64, c_char_p, c_int
        )
        self.step: Callable[[], None] = bind(brief, "step", None)
        self.note_peak_rss: Callable[[int], None] = bind(brief, "peak_rss", None, c_uint64)
        self.report_caught: Callable[[BaseException, int], int] = bind(
            brief, "python_caught", c_int, py_object, c_uint64
        )
        self._end = bind(brief, "region_end", None, c_uint64)
        self._turn = bind(brief, "region_turn", c_uint64, c_uint64)
        self._query = bind(library, "query", c_void_p, c_char_p)
        self._masked = bind(library, "masked", c_void_p, c_char_p)
        self._free = bind(brief, "free", None, c_void_p)
        self._attach = bind(library, "attach", c_int)

        self.is_simulated = _loading.is_simulated()
        self.lost_events = 0
        self._awaited: dict[int, Receiver] = {}
        self._collecting = threading.RLock()
        os.register_at_fork(before=self.collect, after_in_child=self._after_fork)
        if attachment == ATTACHED_LATE:
            _loading.enter_existing_blocks(library)
            _loading.follow_imports(self._attach)

    def _after_fork(self) -> None:
        self._collecting = threading.RLock()
        self._awaited.clear()
        self.lost_events = 0

    def masked(self, text: str) -> str:
        """With asterisks over the words of the command line and the environment."""
        address = self._masked(text.encode())
        try:
            return ctypes.string_at(address).decode(errors="replace") if address else ""
        finally:
            self._free(address)

    def query(self, query: str, **members: object) -> Json:
        request = json.dumps({"query": query, **members}, ensure_ascii=False)[1:-1]
        self._attach()  # a forked child has no ring yet, and libraries may have been loaded
        address = self._query(request.encode(errors="surrogateescape"))
        if not address:
            raise ProfilerError(NOT_RECORDING)
        try:
            answer: Json = json.loads(ctypes.string_at(address))
        finally:
            self._free(address)
        if not answer["ok"]:
            raise ProfilerError(answer["error"])
        self.lost_events = answer.get("lost_events", self.lost_events)
        return answer

    def end(self, region: int, receiver: Receiver) -> None:
        """Ends a region. A later collect() gives its figures to `receiver`."""
        if region:
            self._awaited[region] = receiver
            self._end(region)
            if len(self._awaited) >= BATCH:
                self.collect()

    def turn(self, region: int, receiver: Receiver) -> int:
        """As end(), and begins a nameless region with no event between the two."""
        if region:
            self._awaited[region] = receiver
        return int(self._turn(region))

    def collect(self) -> None:
        with self._collecting:
            if not self._awaited:
                return
            regions = []
            with contextlib.suppress(ProfilerError):  # whoever reads a missing figure is told
                regions = self.query("regions")["regions"]
            for region in regions:
                receiver = self._awaited.pop(region["id"], None)
                if receiver:
                    receiver(region)
            if len(self._awaited) >= BATCH:  # these will never be answered
                self._awaited.clear()

    def own_report(self) -> Json:
        """This process's part of the JSON report."""
        for process in self.query("report")["report"]["processes"]:
            if process["pid"] == os.getpid():
                return dict(process)
        raise ProfilerError(NOT_RECORDING)

    def caveats(self) -> dict[str, bool]:
        """What every summary must say about its figures."""
        return {"simulated": self.is_simulated, "complete": not self.lost_events}


_engine: Engine | None = None
_starting = threading.RLock()


def engine() -> Engine:
    """The first call starts the recording."""
    global _engine
    if _engine is None:
        with _starting:
            _engine = _engine or Engine()
    return _engine
