"""How calls reach the hooks: look-ups, several runtimes, other interposers, and past them."""

import sys

import pytest
from harness import GIB, MIB, device_of, line_of, wait_until
from programs.driver_support import compile_library, lines_of, stand_in_driver, started, write_c

RUNTIMES = {11: "libcudart.so.11.0", 12: "libcudart.so.12", 13: "libcudart.so.13"}
MISSED = "none of its calls reached gpumemprof"

LOOK_UP = """
    static void *driver;

    /* Prints which variant answered, or "null". */
    static void call(CUresult (*allocate)(CUdeviceptr *, size_t, size_t), size_t size) {
        CUdeviceptr address;
        if (allocate)
            OK(allocate(&address, size, 0));
        puts(allocate ? *(char **)dlsym(driver, "stand_in_reached") : "null");
    }

    int main(int argc, char **argv) {
        driver = dlopen("libcuda.so.1", RTLD_NOW);
        CUresult (*resolve)(const char *, void **, int, cuuint64_t, void *);
        resolve = dlsym(driver, argv[1]);
        OK(resolve("cuGetProcAddress", (void **)&resolve, atoi(argv[2]), 0, NULL));
        for (int at = 3; at < argc; at += 3) {
            int version = atoi(argv[at + 1]);
            void *function = version ? NULL : dlsym(driver, argv[at]);
            if (version)
                OK(resolve(argv[at], &function, version, atoi(argv[at + 2]), NULL));
            call(function, at / 3);
        }
    }
"""


@pytest.mark.parametrize("resolver", [("cuGetProcAddress", 11030), ("cuGetProcAddress_v2", 12000)])
def test_a_look_up_reaches_its_own_variant_and_only_known_ones_are_recorded(profiler, resolver):
    per_thread, by_dlsym = 2, 0
    cases = [  # name, version, flags, the variant reached, whether it is recorded
        ("", 12000, 0, "null", False),
        ("cuMemAllocHost", 12000, 0, "null", False),
        ("cuMemAlloc", 2000, 0, "cuMemAlloc", False),
        ("cuMemAlloc", 3020, 0, "cuMemAlloc_v2", True),
        ("cuMemAlloc", 13000, per_thread, "cuMemAlloc_v2", True),
        ("cuMemAlloc", by_dlsym, 0, "cuMemAlloc", False),
        ("cuMemAlloc_v2", by_dlsym, 0, "cuMemAlloc_v2", True),
        ("cuMemAllocHost_v2", by_dlsym, 0, "null", False),
        ("cuMemAllocAsync", 11020, per_thread, "cuMemAllocAsync_ptsz", True),
        ("cuMemAllocAsync", 11020, 0, "cuMemAllocAsync", True),
        ("cuMemAllocManaged", 13000, 0, "cuMemAllocManaged", True),
        ("cuMemAllocManaged", 14000, 0, "cuMemAllocManaged_v9", False),
        ("cuMemAllocNovel", 13000, 0, "cuMemAllocNovel", False),
    ]
    if resolver[0] == "cuGetProcAddress_v2":
        cases.append(("cuMemAlloc", 14000, 0, "cuMemAlloc_v2", True))
    program = profiler.compile(write_c(profiler, "job.c", LOOK_UP), simulated=False)
    arguments = [word for case in cases for word in case[:3]]
    run = profiler.run(program, *resolver, *arguments, simulate=None, env=stand_in_driver(profiler))

    assert run.stdout.splitlines() == [case[3] for case in cases]
    sizes = sorted(block["bytes"] for block in run.process("--blocks")["live"]["blocks"])
    assert sizes == [number + 1 for number, case in enumerate(cases) if case[4]]


def test_every_form_of_the_runtimes_entry_point_gives_a_call_that_is_counted_once(profiler):
    source = write_c(
        profiler,
        "job.c",
        """
        #undef cudaGetDriverEntryPoint
        #undef cudaGetDriverEntryPointByVersion
        typedef cudaError_t plain(const char *, void **, unsigned long long, void *);
        typedef cudaError_t by_version(const char *, void **, unsigned, unsigned long long, void *);
        plain get __asm__("cudaGetDriverEntryPoint");
        plain get_ptsz __asm__("cudaGetDriverEntryPoint_ptsz");
        by_version get_at __asm__("cudaGetDriverEntryPointByVersion");
        by_version get_at_ptsz __asm__("cudaGetDriverEntryPointByVersion_ptsz");

        int main(void) {
            __typeof__(&cuMemAllocAsync) found[4];
            CUdeviceptr address;
            OK(cudaSetDevice(0));
            OK(get("cuMemAllocAsync", (void **)&found[0], 0, NULL));
            OK(get_ptsz("cuMemAllocAsync", (void **)&found[1], 0, NULL));
            OK(get_at("cuMemAllocAsync", (void **)&found[2], 12000, 0, NULL));
            OK(get_at_ptsz("cuMemAllocAsync", (void **)&found[3], 12000, 0, NULL));
            OK(found[0] != found[2] || found[1] != found[3] || found[0] == found[1]);
            for (int at = 0; at < 4; at++)
                OK(found[at](&address, MIB << at, NULL));
        }
        """,
    )
    device = device_of(profiler.run(profiler.compile(source)).process())
    assert device["allocations"] == 4
    assert lines_of(device["live_sites"]) == {line_of(source, "MIB << at"): 15 * MIB}


def mock_runtime(profiler, major, name=None):
    name = name or RUNTIMES[major]
    versions = profiler.write(f"{major}.map", f"{RUNTIMES[major]} {{ global: cuda*; local: *; }};")
    flags = [f"-DMAJOR={major}", f"-Wl,--version-script={versions}", f"-Wl,-soname,{name}"]
    library = compile_library(profiler, "driver_mock_runtime.c", name, *flags)
    return [library, f"-Wl,-rpath,{library.parent}"]


def test_a_runtime_with_no_driver_is_recorded_by_the_runtimes_hooks(profiler):
    source = write_c(
        profiler,
        "job.c",
        """
        int main(void) {
            void *block;
            size_t pitch;
            OK(cudaMalloc(&block, 64 * MIB));
            OK(cudaDeviceReset());
            OK(cudaMallocManaged(&block, 2 * MIB, cudaMemAttachGlobal));
            OK(cudaSetDevice(1));
            OK(cudaMallocPitch(&block, &pitch, 1000, 1024));
            OK(cudaMallocAsync(&block, 8 * MIB, NULL));
            OK(cudaFreeAsync(block, NULL));
            OK(cudaMalloc(&block, 4 * MIB));
            OK(cudaFree(block));
            OK(cudaMallocHost(&block, 16 * MIB));
            OK(cudaFreeHost(block));
            EXPECT(cudaErrorMemoryAllocation, cudaMalloc(&block, 2048 * MIB));
        }
        """,
    )
    program = profiler.compile(source, *mock_runtime(profiler, 12), simulated=False)
    process = profiler.run(program, simulate=None).process()

    keys = ("allocations", "frees", "live_bytes", "peak_allocated_bytes")
    assert {each["device"]: [each[key] for key in keys] for each in process["devices"]} == {
        "cuda:0": [2, 1, 2 * MIB, 64 * MIB],
        "cuda:1": [3, 2, MIB, 9 * MIB],
        "pinned": [1, 1, 0, 16 * MIB],
    }
    (oom,) = process["ooms"]
    assert (oom["device"], oom["requested_bytes"], oom["outcome"]) == ("cuda:1", 2 * GIB, "caught")
    assert oom["site"]["line"] == line_of(source, "2048 * MIB")


def test_two_copies_of_one_runtime_each_serve_their_own_callers(profiler):
    source = "int work(void) { void *got; OK(cudaMalloc(&got, MIB)); return (size_t)got >> 30; }"
    plugin = write_c(profiler, "plugin.c", source)
    plugins = [
        compile_library(
            profiler,
            plugin,
            f"lib{copy}.so",
            *mock_runtime(profiler, 12, f"libcudart-{copy}.so.12"),
        )
        for copy in "ab"
    ]
    script = "import ctypes, sys; print(*[ctypes.CDLL(path).work() for path in sys.argv[1:]])"
    run = profiler.run(sys.executable, "-c", script, *plugins, simulate=None)

    first, second = run.stdout.split()
    assert first == second  # each copy's first address


def test_three_private_runtimes_in_renamed_files_each_serve_their_own_callers(profiler):
    plugin = write_c(
        profiler,
        "plugin.c",
        """
        int work(void) {
            void *kept, *freed;
            OK(cudaSetDevice(MAJOR - 11));
            OK(cudaMalloc(&freed, 100 * MIB));
            OK(cudaFree(freed));
            OK(cudaMalloc(&kept, MAJOR * MIB));
            return (size_t)kept >> 40;
        }
        """,
    )
    host = write_c(
        profiler,
        "host.c",
        """
        int main(int argc, char **argv) {
            for (int round = 0; round < 2; round++)
                for (int at = 1; at < argc; at++) {
                    int (*work)(void) = dlsym(dlopen(argv[at], RTLD_NOW | RTLD_LOCAL), "work");
                    printf("%d ", work());
                }
        }
        """,
    )
    plugins = []
    for major in (12, 13, 11):
        runtime = mock_runtime(profiler, major, RUNTIMES[major].replace(".so", "-0a1b2c3d.so"))
        plugins.append(
            compile_library(profiler, plugin, f"lib{major}.so", f"-DMAJOR={major}", *runtime)
        )
    run = profiler.run(profiler.compile(host, simulated=False), *plugins, simulate=None)

    assert run.stdout.split() == ["12", "13", "11"] * 2
    process = run.process()
    for major in RUNTIMES:
        device = device_of(process, f"cuda:{major - 11}")
        assert (device["allocations"], device["frees"]) == (4, 2)
        owners = [(owner["owner"], owner["live_bytes"]) for owner in device["owners"]]
        assert owners == [(f"lib{major}.so", 2 * major * MIB)]


@pytest.mark.parametrize("bare", [False, True], ids=["wrapped", "bare"])
@pytest.mark.parametrize(
    ("function", "pointer"), [("cudaMalloc", "void *"), ("cuMemAlloc_v2", "CUdeviceptr")]
)
def test_an_interposer_after_us_is_still_called_and_the_call_counts_once(
    profiler, function, pointer, bare
):
    interposer = write_c(
        profiler,
        "other.c",
        f"""
        __typeof__({function}(0, 0)) {function}({pointer} *out, size_t size) {{
            __typeof__(&{function}) next = dlsym(RTLD_NEXT, "{function}");
            printf("interposed %zu\\n", size);
            return next(out, size);
        }}
        """,
    )
    source = write_c(
        profiler,
        "job.c",
        f"""
        int main(void) {{
            {pointer} block;
            OK(cudaSetDevice(0));
            OK({function}(&block, 3 * MIB));
        }}
        """,
    )
    other = compile_library(profiler, interposer, "libother.so")
    variables = {"LD_PRELOAD": f"{profiler.library} {other}" if bare else other}
    run = profiler.run(profiler.compile(source), bare=bare, env=variables)

    assert run.stdout == f"interposed {3 * MIB}\n"
    device = device_of(run.process())
    assert device["allocations"] == 1
    assert lines_of(device["live_sites"]) == {line_of(source, "3 * MIB"): 3 * MIB}
    assert [owner["owner"] for owner in device["owners"]] == ["job"]


@pytest.fixture
def deep_bound(profiler):
    """A command that takes GPU memory past the hooks, then waits for a line."""
    plugin = write_c(
        profiler,
        "plugin.c",
        """
        void work(void) {
            CUcontext context;
            CUdeviceptr block;
            OK(cuInit(0));
            OK(cuDevicePrimaryCtxRetain(&context, 0));
            OK(cuCtxSetCurrent(context));
            OK(cuMemAlloc(&block, 100 * MIB));
        }
        """,
    )
    host = write_c(
        profiler,
        "host.c",
        """
        int main(int argc, char **argv) {
            int flags = RTLD_NOW | (argc > 2 ? 0 : RTLD_DEEPBIND);
            ((void (*)(void))dlsym(dlopen(argv[1], flags), "work"))();
            puts("{}");
            fflush(stdout);
            getchar();
        }
        """,
    )
    library = compile_library(profiler, plugin, "libplugin.so", simulated=True)
    return [profiler.compile(host, simulated=False), library]


@pytest.mark.parametrize("bare", [False, True], ids=["wrapped", "bare"])
def test_a_process_that_uses_the_gpu_past_the_hooks_is_warned_and_no_other(
    profiler, deep_bound, bare
):
    assert MISSED in " ".join(profiler.run(*deep_bound, bare=bare).stderr.split())
    assert MISSED not in " ".join(profiler.run(*deep_bound, "usual", bare=bare).stderr.split())


def test_the_report_of_a_process_that_went_past_the_hooks_is_incomplete(profiler, deep_bound):
    with started(profiler, *deep_bound) as job:
        job.pause()
        wait_until(lambda: [each for each in job.processes().values() if each["warnings"]])
        report = profiler.report(job.finish().folder)

    (process,) = report["processes"]
    assert (report["complete"], process["coverage"], process["devices"]) == (False, "missed", [])
    (warning,) = process["warnings"]
    assert MISSED in warning
