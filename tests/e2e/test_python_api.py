"""The Python API, as users call it. The checks themselves are in api_checks/."""

import pytest
from api_harness import names_in, run_checks
from conftest import cached
from harness import Profiler

GPU_FILES = ("gpu_profiler", "gpu_tracker")


@pytest.fixture(scope="module")
def new_profiler(build, tmp_path_factory, cuda_include):
    return lambda: Profiler(build, tmp_path_factory.mktemp("api"), cuda_include)


@pytest.fixture(scope="module", params=["torch-current without preload", "torch-old wrapped"])
def on_the_gpu(request, new_profiler):
    profiler, python = new_profiler(), cached(f"envs/{request.param.split()[0]}/bin/python")
    if request.param.endswith("wrapped"):
        wrapper = [profiler.wrapper, "--simulate", "1G", "--simulate-devices", "2", "--"]
        return run_checks(profiler, python, GPU_FILES, wrapper, CUDA_VISIBLE_DEVICES=None)
    return run_checks(profiler, python, GPU_FILES, simulate="1G", GPUMEMPROF_SIMULATE_DEVICES=2)


@pytest.fixture(scope="module", params=["3.9", "3.14"])
def in_plain_python(request, new_profiler, interpreter):
    return run_checks(new_profiler(), interpreter(request.param), ["host_memory"])


@pytest.fixture(scope="module")
def on_the_cpu(new_profiler, current_torch):
    return run_checks(new_profiler(), current_torch, ["cpu_libraries"])


@pytest.fixture(scope="module")
def on_tensorflow(new_profiler, tensorflow_python):
    return run_checks(
        new_profiler(), tensorflow_python, ["tensorflow_api"], TF_CPU_ALLOCATOR_USE_BFC="true"
    )


@pytest.fixture(scope="module")
def with_a_recording(new_profiler, current_torch):
    profiler = new_profiler()
    wrapper = [profiler.wrapper, "--simulate", "1G", "--"]
    return run_checks(profiler, current_torch, ["plots"], wrapper, CUDA_VISIBLE_DEVICES=None)


def passed(outcomes, check):
    if outcomes[check] is not None:
        pytest.fail(outcomes[check], pytrace=False)


@pytest.mark.parametrize("check", names_in(*GPU_FILES))
def test_pytorch_on_the_simulated_gpu(on_the_gpu, check):
    passed(on_the_gpu, check)


@pytest.mark.parametrize("check", names_in("host_memory"))
def test_plain_python(in_plain_python, check):
    passed(in_plain_python, check)


@pytest.mark.parametrize("check", names_in("cpu_libraries"))
def test_libraries_on_the_cpu(on_the_cpu, check):
    passed(on_the_cpu, check)


@pytest.mark.parametrize("check", names_in("tensorflow_api"))
def test_tensorflow(on_tensorflow, check):
    passed(on_tensorflow, check)


@pytest.mark.parametrize("check", names_in("plots"))
def test_plots(with_a_recording, check):
    passed(with_a_recording, check)
