"""Allocates in many kinds of frames, each time a new size, and prints what `traceback` saw."""

import asyncio
import ctypes
import gc
import itertools
import json
import os
import sys
import threading
import traceback

malloc = ctypes.CDLL(None).cudaMalloc
sizes = itertools.count(1)
sizes_lock = threading.Lock()
expected = {}
facts = {}

# Enough for the interpreter to specialise the bytecode, and for stacks to come from the cache.
HOT = 80


def request():
    """cudaMalloc's arguments. The caller must pass them on within the same line."""
    with sizes_lock:
        size = next(sizes)
    frames = traceback.walk_stack(sys._getframe(1))
    stacks[size] = [
        (frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames
    ]
    return ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)


def take(*_):
    return malloc(*request())


def in_threads(work, count=3):
    # Threads that overlap get their own copies of the bytecode on a free-threaded 3.14.
    barrier = threading.Barrier(count)

    def run():
        barrier.wait()
        work()
        barrier.wait()

    threads = [threading.Thread(target=run) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def calls():
    for _ in range(HOT):
        malloc(*request())
        take()
        sorted([0], key=take)
        [take() for _ in range(1)]
        try:
            raise KeyError
        except KeyError:
            take()
        finally:
            take()

    class Body:
        malloc(*request())


def generators():
    def inner():
        for _ in range(HOT):
            yield malloc(*request())
        try:
            yield
        finally:
            take()

    def outer():
        yield take()
        yield from inner()

    generator = outer()
    for _ in range(HOT // 2):
        next(generator)
    list(generator)
    list(take() for _ in range(2))  # noqa: C400
    closed = inner()
    list(itertools.islice(closed, HOT + 1))
    closed.close()


def coroutines():
    async def numbers():
        for _ in range(HOT // 4):
            await asyncio.sleep(0)
            yield malloc(*request())

    async def leaf():
        async for _ in numbers():
            take()

    async def task():
        await leaf()
        take()

    async def main():
        await asyncio.gather(task(), task())

    asyncio.run(main())


def traced_work():
    for _ in range(10):
        malloc(*request())
        take()


def tracing():
    def tracer(frame, event, _):
        if frame.f_code is traced_work.__code__ and event == "line":
            take()
        return tracer

    for install in sys.settrace, sys.setprofile:
        install(tracer)
        traced_work()
        install(None)
        traced_work()


def monitoring():
    monitor, code = sys.monitoring, traced_work.__code__
    monitor.use_tool_id(monitor.PROFILER_ID, "lines")
    for event in "LINE", "INSTRUCTION", "CALL", "PY_START", "PY_RETURN":
        monitor.register_callback(monitor.PROFILER_ID, getattr(monitor.events, event), take)
        monitor.set_local_events(monitor.PROFILER_ID, code, getattr(monitor.events, event))
        traced_work()
    monitor.set_local_events(monitor.PROFILER_ID, code, 0)


def collection():
    class Cycle:
        def __init__(self):
            self.me = self

        def __del__(self):
            take()

    def collect():
        while not done.is_set():
            exec("def doomed(): pass", {})
            gc.collect()

    def work():
        for _ in range(HOT):
            list(take() for _ in range(1))  # noqa: C400

    Cycle()
    gc.collect()
    done = threading.Event()
    collector = threading.Thread(target=collect)
    collector.start()
    in_threads(work)
    done.set()
    collector.join()


def threads():
    in_threads(calls)
    in_threads(generators)


def constructors():
    class Layer:
        def __init__(self, depth):
            malloc(*request())
            if depth:
                Layer(depth - 1)

        @property
        def weight(self):
            return take()

        def __getitem__(self, _):
            return take()

    for _ in range(HOT):
        layer = Layer(1)
        _ = layer.weight
        _ = layer[0]


def multi_line():
    class Chain:
        def step(self, *_):
            take()
            return self

    # fmt: off
    for _ in range(HOT):
        take(
            take(),
            1 + take(
            ),
        )
        (
            Chain()
            .step()
            .step(
                take()
            )
        )
        _ = [
            take()
            for _ in range(1)
            if not take()
        ]
    # fmt: on


def long_line_tables():
    """Steps that overflow one entry of each table format: far ahead, far back, and long lines."""
    lines = ["def long(x):"]
    for gap in 0, 1, 2, 3, 31, 32, 127, 128, 129, 255, 256, 5000, 70000:
        lines += [*[""] * gap, "    take(", *[""] * gap, "        take())"]
        lines.append(f"    take({' + '.join(['x'] * 150)}, take())")
    lines += ["    x += 1; take()"] * 300
    scope = {"take": take}
    exec(compile("\n".join(lines), "/generated/long.py", "exec"), scope)
    scope["long"](0)


def reused_addresses():
    addresses = []
    for index in range(100):
        code = compile("\n" * index + "malloc(*request())", f"/generated/{index}.py", "exec")
        addresses.append(id(code))
        exec(code)
        del code
        gc.collect()
    facts["reused_addresses"] = len(addresses) - len(set(addresses))


def non_ascii_names():
    class Name(str):
        """Its characters are not stored within the object."""

    for file in "/home/josé/a.py", "/home/josé/训练.py", "/🔥/b.py", Name("/subclass/训练.py"):
        source = "def función(): 训练()\ndef 训练(): take()\nfunción()"
        exec(compile(source, file, "exec"), {"take": take})
        exec(compile("take()", "unnamed", "exec").replace(co_filename=file))


def undecodable_names():
    exec(compile("take()", os.fsdecode(b"/latin1/jos\xe9/train.py"), "exec"))


def recursion():
    def descend(depth):
        return descend(depth - 1) if depth else take()

    sys.setrecursionlimit(10000)
    descend(900)
    descend(3000)


gc.freeze()
for scenario in sys.argv[1:]:
    stacks = expected[scenario] = {}
    globals()[scenario]()
print(json.dumps({"stacks": expected, **facts}))
