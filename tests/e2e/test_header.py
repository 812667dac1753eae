"""include/gpumemprof.h, from C and C++, with the profiler and without it."""

import pytest
from api_harness import run_plain
from conftest import ROOT
from harness import MIB, device_of, line_of

HEADER_USER = """
#include <cuda_runtime_api.h>
#include <gpumemprof.h>

int main(void)
{
    void *kept, *passing;

    for (int step = 0; step < 30; step++) {
        uint64_t whole = gpumemprof_region_begin("step");
        cudaMalloc(&kept, 1 << 20); /* the leak */
        uint64_t part = gpumemprof_region_begin("scratch");
        cudaMalloc(&passing, 50 << 20);
        cudaFree(passing);
        gpumemprof_region_end(part);
        gpumemprof_region_end(whole);
        gpumemprof_step();
    }
    return cudaGetLastError();
}
"""


@pytest.mark.parametrize(("name", "standard"), [("marks.c", "c99"), ("marks.cpp", "c++11")])
def test_the_header_marks_regions_and_steps(profiler, name, standard):
    source = profiler.write(name, HEADER_USER)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-std={standard}"]
    program = profiler.compile(source, *strict, "-I", ROOT / "include")
    process = profiler.run(program).process()

    keys = ("count", "peak_allocated_bytes", "largest_rise_bytes", "net_bytes")
    assert {each["name"]: [each[key] for key in keys] for each in process["regions"]} == {
        "step": [30, 80 * MIB, 51 * MIB, 30 * MIB],
        "scratch": [30, 80 * MIB, 50 * MIB, 0],
    }
    (leak,) = device_of(process)["leaks"]
    assert (leak["line"], leak["bytes_per_step"]) == (line_of(source, "the leak"), MIB)

    assert run_plain(profiler, program, simulate="1G").stderr == ""
    assert list((profiler.folder / "work").iterdir()) == []
