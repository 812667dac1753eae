"""Which line, op and stack each of PyTorch's tensors is put on."""

from dataclasses import dataclass

import pytest
from harness import PROGRAMS, Profiler, device_of, frames_of, line_of

SCRIPT = PROGRAMS / "torch_stacks.py"


@dataclass
class Tensor:
    """Frames are [file, line, function], innermost first."""

    op: str
    site: list
    python: list
    native: list


@dataclass
class Job:
    printed: dict
    process: dict

    def traceback(self, name):
        return self.printed["frames"][name]

    def tensor(self, name):
        live, address = self.process["live"], self.printed["addresses"][name]
        (block,) = [block for block in live["blocks"] if block["address"] == address]
        stack = live["stacks"][block["stack"]]

        def frames(indices, kind):
            found = [live["frames"][index] for index in indices]
            return [[at["file"], at["line"], at["function"]] for at in found if at["kind"] == kind]

        (site,) = frames([stack["site"]], "python")
        python, native = frames(stack["frames"], "python"), frames(stack["frames"], "native")
        return Tensor(stack["op"], site, python, native)

    def peak_site(self, marker):
        sites = device_of(self.process)["peak_sites"]
        (site,) = [site for site in sites if site["line"] == line_of(SCRIPT, marker)]
        return site


@pytest.fixture(scope="module")
def job(torch_python, build, cuda_include, tmp_path_factory):
    profiler = Profiler(build, tmp_path_factory.mktemp("stacks"), cuda_include)
    run = profiler.run(torch_python, SCRIPT, options=["--simulate-devices", "2"])
    return Job(run.printed(), run.process("--blocks"))


def functions(frames):
    return [function for _, _, function in frames]


# The frames between a call of Tensor.backward() and the engine.
INTO_THE_ENGINE = ["_engine_run_backward", "backward", "backward"]


def assert_on_the_backward_line(job, name):
    tensor, caller = job.tensor(name), job.traceback(name)
    assert (tensor.op, tensor.site) == ("MmBackward0", caller[0])
    assert functions(tensor.python[:3]) == INTO_THE_ENGINE
    assert tensor.python[3:] == caller


def test_every_byte_at_the_peak_is_on_a_line_of_the_script(job):
    sites = device_of(job.process)["peak_sites"]
    source = SCRIPT.read_text().splitlines()
    assert {(site["file"], site["function"]) for site in sites} == {(str(SCRIPT), "transformer")}
    assert sum(site["bytes"] for site in sites) == job.printed["peak_bytes"]
    assert len({site["line"] for site in sites}) == len(sites)
    assert sites == sorted(sites, key=lambda site: -site["bytes"])
    for site in sites:
        assert site["source"] == source[site["line"] - 1].strip()
        assert sum(op["bytes"] for op in site["ops"]) == site["bytes"]


def test_weights_and_optimizer_state_are_on_their_own_lines(job):
    assert job.peak_site("# the weights")["bytes"] == job.printed["weight_bytes"]
    assert job.peak_site("# the optimizer's state")["bytes"] == 2 * job.printed["weight_bytes"]


def test_a_transformers_ops_and_nodes_are_named(job):
    forward = {op["op"] for op in job.peak_site("# the forward pass")["ops"]}
    backward = {op["op"] for op in job.peak_site("# the backward pass")["ops"]}
    assert {"linear", "layer_norm", "dropout"} <= forward
    assert None not in forward | backward
    assert any(name.endswith("Backward0") for name in backward)
    assert not any("Backward" in name for name in forward)


def test_every_site_has_both_kinds_of_frames(job):
    for site in device_of(job.process)["peak_sites"]:
        assert frames_of(site, "python")[-1]["function"] == "<module>"
        libraries = {frame["module"].rpartition("/")[2] for frame in frames_of(site, "native")}
        assert {"libc10_cuda.so", "libtorch_cpu.so"} <= libraries
        assert "libgpumemprof.so" not in libraries
        assert not site["stack_truncated"]


@pytest.mark.parametrize("op", ["zeros", "mm", "add_Tensor", "linear", "cat"])
def test_a_forward_op_has_its_name_and_tracebacks_frames(job, op):
    tensor = job.tensor(op)
    assert (tensor.op, tensor.python) == (op, job.traceback(op))
    assert f"at::_ops::{op}::call" in functions(tensor.native)


def test_the_workers_allocations_are_on_the_backward_line(job):
    assert_on_the_backward_line(job, "gpu backward")
    assert "torch::autograd::Engine::thread_init" in functions(job.tensor("gpu backward").native)


def test_cpu_backward_has_its_frames_once(job):
    assert_on_the_backward_line(job, "cpu backward")


def test_two_callers_at_once_each_get_their_own_line(job):
    assert_on_the_backward_line(job, "first caller")
    assert_on_the_backward_line(job, "second caller")


def test_a_recomputed_tensor_has_the_workers_frames_on_top_of_the_callers(job):
    tensor = job.tensor("gpu checkpoint recomputed")
    worker, caller = job.traceback("gpu checkpoint recomputed"), job.traceback("gpu checkpoint")
    assert functions(tensor.python) == functions(worker) + INTO_THE_ENGINE + functions(caller)
    assert (tensor.python[: len(worker)], tensor.python[-len(caller) :]) == (worker, caller)
    assert tensor.site == worker[0]


def test_a_tensor_recomputed_on_the_cpu_has_tracebacks_frames(job):
    name = "cpu checkpoint recomputed"
    assert job.tensor(name).python == job.traceback(name)


@pytest.mark.parametrize("name", ["gpu checkpoint", "cpu checkpoint"])
def test_a_nested_backward_is_on_the_outer_backward_line(job, name):
    tensor, caller = job.tensor(name), job.traceback(name)
    assert (tensor.op, tensor.site) == ("MmBackward0", caller[0])
    assert [frame for frame in tensor.python if frame[0] == str(SCRIPT)] == caller
    assert functions(tensor.python).count("_engine_run_backward") == 2


@pytest.mark.parametrize("name", ["gpu after failure", "cpu after failure"])
def test_an_exception_in_backward_leaves_nothing_behind(job, name):
    tensor = job.tensor(f"{name} forward")
    assert (tensor.op, tensor.python) == ("zeros", job.traceback(f"{name} forward"))
    assert_on_the_backward_line(job, name)


def test_fx_modules_at_reused_addresses_get_their_own_frames(job):
    names = [name for name in job.printed["frames"] if name.startswith("fx ")]
    assert job.printed["reused_addresses"] > 0
    assert len({job.traceback(name)[1][0] for name in names}) == 30
    for name in names:
        assert job.tensor(name).python == job.traceback(name)


def test_a_release_without_the_autograd_symbols_loses_only_those_and_says_so(profiler):
    libraries = [
        profiler.compile("torch_stand_in.c", "-shared", "-fPIC", f"-D{part}", name=f"lib{name}.so")
        for part, name in [("C10", "c10"), ("C10_CUDA", "c10_cuda"), ("TORCH", "torch_cpu")]
    ]
    program = profiler.compile("torch_stand_in.c", "-DPROGRAM", "-Wl,--no-as-needed", *libraries)
    run = profiler.run(program)
    (process,) = profiler.report(run.folder)["processes"]
    (notice,) = process["warnings"]
    assert "backward's allocations have no Python line" in notice
    assert "lacks the autograd functions" in run.stderr
    assert (device_of(process)["live_bytes"], device_of(process)["reserved_bytes"]) == (1536, 4096)
