"""Real torchrun, as two nodes of two ranks, gives one report."""

import contextlib
import json
import re
from types import SimpleNamespace

import pytest
from harness import MIB, PROGRAMS, Profiler, device_of, line_of
from programs.driver_support import started

SCRIPT = PROGRAMS / "ranks_training.py"


def start_node(profiler, python, node, folder):
    # A rendezvous in a file, because the usual store listens on every interface.
    command = [
        *(python, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-id=job"),
        *(f"--rdzv-endpoint={profiler.folder}/rendezvous", "--local-addr=127.0.0.1"),
        *(SCRIPT, profiler.folder),
    ]
    variables = {
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": "1",
        "GPUMEMPROF_SIMULATE_SHARE": f"{profiler.folder}/{node}",
    }
    options = ["--simulate-devices", "2"]
    return started(profiler, *command, folder=folder, options=options, env=variables)


@pytest.fixture(scope="module", params=["shared folder", "two folders"])
def job(request, build, tmp_path_factory, cuda_include, current_torch):
    profiler = Profiler(build, tmp_path_factory.mktemp("torchrun"), cuda_include)
    first = profiler.new_folder()
    folders = [first, first if request.param == "shared folder" else profiler.new_folder()]
    with contextlib.ExitStack() as stack:
        nodes = [
            stack.enter_context(start_node(profiler, current_torch, node, folder))
            for node, folder in enumerate(folders)
        ]
        for node in nodes:
            node.finish(status=1)

    folders = sorted(set(folders))
    report = profiler.report(*folders)
    by_pid = {each["pid"]: each for each in report["processes"]}
    truths = [json.loads((profiler.folder / f"rank{rank}.json").read_text()) for rank in range(4)]
    return SimpleNamespace(
        report=report,
        text=profiler.command("report", *folders).stdout,
        by_pid=by_pid,
        truths=truths,
        ranks=[by_pid[truth["pid"]] for truth in truths],
    )


def test_each_ranks_figures_equal_its_own_counters(job):
    assert job.report["complete"]
    for rank, (process, truth) in enumerate(zip(job.ranks, job.truths)):
        assert (process["rank"], process["local_rank"], process["warnings"]) == (rank, rank % 2, [])
        assert {
            each["device"]: [
                each[key] for key in ("peak_allocated_bytes", "peak_reserved_bytes", "allocations")
            ]
            for each in process["devices"]
            if each["device"].startswith("cuda") and each["allocations"]
        } == {
            name: [
                counters["allocated_bytes.all.peak"],
                counters["reserved_bytes.all.peak"],
                counters["allocation.all.allocated"],
            ]
            for name, counters in truth["statistics"].items()
            if counters["allocation.all.allocated"]
        }
        site = device_of(process, f"cuda:{rank % 2}")["peak_sites"][0]
        assert (site["line"], site["bytes"]) == (line_of(SCRIPT, "kept = "), (rank + 1) * 32 * MIB)


def test_workers_and_launchers_are_processes_of_their_own(job):
    for process, truth in zip(job.ranks, job.truths):
        assert len(truth["workers"]) == 2
        for worker in map(job.by_pid.get, truth["workers"]):
            (device,) = worker["devices"]
            assert (worker["parent_pid"], device["device"]) == (process["pid"], "cpu")
            assert line_of(SCRIPT, "in a worker") in [site["line"] for site in device["peak_sites"]]
            assert (worker["exit"]["code"], worker["dump"]) == (0, None)
    launchers = {process["parent_pid"] for process in job.ranks}
    assert [job.by_pid[pid]["exit"]["code"] for pid in launchers] == [1, 1]


def test_only_the_rank_that_also_allocates_on_gpu_0_is_flagged(job):
    strays = {
        pid: each["stray_devices"] for pid, each in job.by_pid.items() if each["stray_devices"]
    }
    assert strays == {
        job.ranks[3]["pid"]: [
            {"device": "cuda:0", "belongs_to_rank": 2, "peak_reserved_bytes": 16 * MIB}
        ]
    }
    line = line_of(SCRIPT, '"cuda:0"')
    assert job.text.count("Wrong GPU") == 1
    assert re.search(
        rf"rank 3 also allocates on cuda:0, which is rank 2's GPU: 16\S* MiB, from \S*:{line}\b",
        " ".join(job.text.split()),
    )


def test_the_report_shows_which_rank_ran_out_first(job):
    outcomes = [[oom["outcome"] for oom in process["ooms"]] for process in job.ranks]
    assert outcomes == [[], ["fatal"], ["fatal"], []]
    assert (job.report["first_oom"]["rank"], job.report["first_oom"]["pid"]) == (
        2,
        job.ranks[2]["pid"],
    )
    assert "rank 2" in job.text.partition("\n\n")[0].partition("asked for")[0]
    assert re.findall(r"^ +(\d) .* (ran out(?: first)?),", job.text, re.MULTILINE) == [
        ("1", "ran out"),
        ("2", "ran out first"),
    ]
