"""Random calls keep the ledger equal to the simulated driver's own books."""

import pytest
from harness import Profiler
from programs.driver_support import check_random_calls


@pytest.fixture(scope="module")
def programs(build, tmp_path_factory, cuda_include):
    builder = Profiler(build, tmp_path_factory.mktemp("random"), cuda_include)
    return {
        "driver": builder.compile("driver_random.c"),
        "runtime": builder.compile("driver_random_runtime.c"),
    }


@pytest.mark.parametrize(
    ("route", "seed"), list(zip(["exports", "dlsym", "cuGetProcAddress"] * 2, range(1, 7)))
)
def test_random_driver_calls_keep_the_ledger_equal_to_the_books(profiler, programs, route, seed):
    check_random_calls(profiler, programs["driver"], seed, route)


@pytest.mark.parametrize("seed", [7, 8])
def test_random_runtime_calls_keep_the_ledger_equal_to_the_books(profiler, programs, seed):
    check_random_calls(profiler, programs["runtime"], seed)
