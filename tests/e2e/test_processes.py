"""Jobs of several processes: fork, spawn, exec, ranks and hosts."""

import collections
import contextlib
import re
import sys

import pytest
from harness import MIB, device_of, line_of, unshared, wait_until
from programs.driver_support import started, write_python

both_ways = pytest.mark.parametrize("bare", [False, True], ids=["wrapped", "bare"])


def gpu_users(report):
    return [process for process in report["processes"] if process["devices"]]


def finished_report(run):
    """With no wrapper, nothing waits for the collector to see each process end."""
    wait_until(
        lambda: not any(each["running"] for each in run.profiler.report(run.folder)["processes"])
    )
    return run.report()


@both_ways
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_has_its_own_figures_and_none_of_its_parents(profiler, method, bare):
    script = write_python(
        profiler,
        "job.py",
        f"""
        import multiprocessing
        def work():
            take(20)
        if __name__ == "__main__":
            take(100)
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start()
            child.join()
            take(3)
            print(json.dumps([os.getpid(), child.pid]))
        """,
    )
    run = profiler.run(sys.executable, script, bare=bare)
    parent, child = run.printed()
    processes = gpu_users(finished_report(run))

    sizes = [(each["pid"], device_of(each)["peak_allocated_bytes"]) for each in processes]
    assert sizes == [(parent, 103 * MIB), (child, 20 * MIB)]
    (site,) = device_of(processes[1])["live_sites"]
    assert line_of(script, "take(20)") in [frame["line"] for frame in site["stack"]]
    assert [each["exit"]["code"] for each in processes] == [0, 0]
    assert run.dumps() == []


@both_ways
def test_exec_ends_one_recording_without_a_dump_and_starts_another(profiler, bare):
    script = write_python(
        profiler,
        "job.py",
        """
        if len(sys.argv) == 1:
            take(700)
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        take(600)
        sys.exit(5)
        """,
    )
    run = profiler.run(sys.executable, script, bare=bare, status=5)
    first, second = gpu_users(finished_report(run))

    assert first["pid"] == second["pid"]
    assert [device_of(each)["peak_allocated_bytes"] // MIB for each in (first, second)] == [
        700,
        600,
    ]
    assert (first["exit"]["exec"], first["exit"]["abrupt"]) == (True, False)
    assert (second["exit"]["exec"], second["exit"]["code"]) == (False, 5)
    assert run.dumps() == []


def test_ranks_come_from_the_variables_of_torchrun_mpi_and_slurm(profiler):
    script = write_python(
        profiler,
        "job.py",
        """
        LAUNCHERS = [
            {"OMPI_COMM_WORLD_RANK": "1", "SLURM_PROCID": "0"},
            {"PMIX_RANK": "2"},
            {"PMI_RANK": "3"},
            {"SLURM_PROCID": "4"},
            {"RANK": "5", "SLURM_PROCID": "0"},
            {"RANK": "worker"},
        ]
        if len(sys.argv) > 1:
            take(int(sys.argv[1]))
        else:
            for index, variables in enumerate(LAUNCHERS):
                command = [sys.executable, __file__, str(index + 1)]
                subprocess.run(command, env={**os.environ, **variables}, check=True)
        """,
    )
    run = profiler.run(sys.executable, script)

    ranks = {device_of(each)["live_bytes"] // MIB: each["rank"] for each in gpu_users(run.report())}
    assert ranks == {1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: None}
    assert device_of(run.process("--rank", 4))["live_bytes"] == 4 * MIB


@pytest.mark.parametrize(
    "variables",
    [
        ["RANK", "LOCAL_RANK"],
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"],
        ["SLURM_PROCID", "SLURM_LOCALID"],
    ],
    ids=["torchrun", "mpi", "slurm"],
)
def test_a_rank_is_flagged_even_if_it_puts_more_on_gpu_0_than_on_its_own(profiler, variables):
    script = write_python(
        profiler,
        "job.py",
        """
        rank = os.environ.get(sys.argv[1])
        if rank:
            take(50)
            assert runtime.cudaSetDevice(int(rank)) == 0
            take(10)
        else:
            for rank in "01":
                environment = {**os.environ, **dict.fromkeys(sys.argv[1:], rank)}
                subprocess.run([sys.executable, *sys.argv], env=environment, check=True)
        """,
    )
    run = profiler.run(sys.executable, script, *variables, options=["--simulate-devices", "2"])
    stray = {"device": "cuda:0", "belongs_to_rank": 0, "peak_reserved_bytes": 50 * MIB}
    assert [each["stray_devices"] for each in gpu_users(run.report())] == [[], [stray]]
    assert run.process("--rank", 1)["stray_devices"] == [stray]


def test_with_no_wrapper_a_launcher_that_never_allocates_and_its_children_share_a_run(profiler):
    script = write_python(
        profiler,
        "job.py",
        """
        if len(sys.argv) > 1:
            take(int(sys.argv[1]))
        else:
            os.mkdir("elsewhere")
            for mib, folder in (("10", "."), ("20", "elsewhere")):
                subprocess.run([sys.executable, __file__, mib], cwd=folder, check=True)
        """,
    )
    profiler.run(sys.executable, script, bare=True, env={"GPUMEMPROF_OUT": None})

    assert len(list(profiler.folder.glob("**/gpumemprof-runs/*"))) == 1
    first, second = gpu_users(profiler.report())
    assert [device_of(each)["live_bytes"] for each in (first, second)] == [10 * MIB, 20 * MIB]
    assert first["run"] == second["run"]


def test_eight_ranks_do_not_delete_each_others_dumps(profiler):
    script = write_python(
        profiler,
        "job.py",
        """
        if "RANK" in os.environ:
            runtime.cudaMalloc(*request(2001))
            runtime.cudaMalloc(*request(2002))
            runtime.cudaMalloc(*request(2003))
            sys.exit(runtime.cudaMalloc(*request(2004)))
        ranks = [
            subprocess.Popen([sys.executable, __file__], env={**os.environ, "RANK": str(rank)})
            for rank in range(8)
        ]
        assert [rank.wait() for rank in ranks] == [2] * 8
        """,
    )
    run = profiler.run(sys.executable, script, options=["--oom-max-dumps", "2"])

    kept = collections.defaultdict(set)
    for dump in run.dumps():
        (process,) = profiler.report(dump)["processes"]
        kept[process["rank"]].add(max(oom["requested_bytes"] for oom in process["ooms"]) // MIB)
    assert kept == {rank: {2001, 2004} for rank in range(8)}


def on_host(name):
    unshare = unshared("--map-root-user", "--uts", "--net")  # hosts share no sockets
    return [*unshare, "sh", "-c", f'hostname {name} && exec "$@"', "sh"]


def test_two_hosts_that_share_a_run_folder_give_one_report(profiler):
    script = write_python(
        profiler,
        "job.py",
        """
        take(100 + int(os.environ["RANK"]))
        print(os.getpid(), flush=True)
        input()
        sys.exit(runtime.cudaMalloc(*request(2000)))
        """,
    )
    folder = profiler.new_folder()
    with contextlib.ExitStack() as stack:
        jobs = []
        for rank, host in enumerate(["alpha", "beta"]):
            variables = {"RANK": rank, "GPUMEMPROF_SIMULATE_SHARE": folder / host}
            how = {"folder": folder, "prefix": on_host(host), "env": variables}
            jobs.append(stack.enter_context(started(profiler, sys.executable, script, **how)))
        pids = [job.pause() for job in jobs]
        for job in reversed(jobs):
            job.resume()
            run = job.finish(status=2)

    report = run.report()
    assert [
        (each["host"], each["pid"], device_of(each)["live_bytes"], len(each["ooms"]))
        for each in report["processes"]
    ] == [("alpha", pids[0], 100 * MIB, 1), ("beta", pids[1], 101 * MIB, 1)]
    assert [each["ooms"][0]["card"]["other_processes"] for each in report["processes"]] == [[], []]
    assert report["first_oom"] == {"host": "beta", "pid": pids[1], "rank": 1}
    assert len(run.dumps()) == 2
    assert re.search(r"1 beta .* ran out first", profiler.command("report", folder).stdout)
