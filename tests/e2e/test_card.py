"""Every byte of a card falls in one row: PyTorch's, a library's, another process's, or free."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import GIB, MIB, PROGRAMS, Profiler, device_of, frames_of, line_of, wait_until
from programs.driver_support import compile_library, lines_of, rows_of, started, write_c

SCRIPT = PROGRAMS / "driver_card.py"
CONTEXT = 24 * MIB
ROWS = {
    "tensors": 200 * MIB,
    "cache": 150 * MIB,
    "libcollective.so": 300 * MIB,
    "other_processes": 100 * MIB + CONTEXT,
    "unattributed": CONTEXT,
    "free": GIB - 750 * MIB - 2 * CONTEXT,
}


def gpu_user(processes, pid):
    (process,) = [each for each in processes if each["devices"] and each["pid"] != pid]
    return process


@pytest.fixture(scope="module")
def card(build, tmp_path_factory, cuda_include, current_torch):
    """One job, seen while its card is fullest and after it ran out."""
    profiler = Profiler(build, tmp_path_factory.mktemp("card"), cuda_include)
    library = compile_library(profiler, "driver_library.c", "libcollective.so")
    options = ["--simulate-context", CONTEXT, "--sample-ms", 50]
    with started(profiler, current_torch, SCRIPT, library, options=options) as job:
        truth = job.pause()

        def once_sampled():
            process = gpu_user(job.processes().values(), truth["neighbour"])
            return device_of(process)["card"]["other_processes"] and process

        before = wait_until(once_sampled)
        text_before = profiler.command("report", "--pid", before["pid"], job.folder).stdout
        job.resume()
        run = job.finish(status=2)
    return SimpleNamespace(
        truth=truth,
        run=run,
        before=before,
        text_before=text_before,
        after=gpu_user(run.report()["processes"], truth["neighbour"]),
        text_after=profiler.command("report", run.folder).stdout,
    )


def test_a_library_beside_pytorch_shows_once_under_its_own_name_and_python_line(card):
    device, line = device_of(card.before), line_of(SCRIPT, "take(300")
    owners = {owner["owner"]: owner for owner in device["owners"]}

    assert {name: owner["peak_bytes"] for name, owner in owners.items()} == {
        "libcollective.so": 300 * MIB,
        "pytorch": card.truth["reserved"],
    }
    (site,) = owners["libcollective.so"]["sites"]
    assert (site["file"], site["line"], site["count"]) == (str(SCRIPT), line, 1)
    assert frames_of(site, "native")[0]["function"] == "take"
    assert lines_of(device["live_sites"]) == {
        line: 300 * MIB,
        line_of(SCRIPT, "weights ="): card.truth["allocated"],
    }
    assert device["allocations"] == 3
    assert device["peak_reserved_bytes"] == card.truth["reserved"] + 300 * MIB


@pytest.mark.parametrize("moment", ["fullest so far", "fullest", "oom"])
def test_the_rows_fill_the_card_with_the_right_bytes_in_each(card, moment):
    table = {
        "fullest so far": device_of(card.before),
        "fullest": device_of(card.after),
        "oom": card.after["ooms"][0],
    }[moment]["card"]

    assert rows_of(table) == ROWS
    assert rows_of(table)["free"] == card.truth["free"]
    assert table["other_processes"] == [
        {"pid": card.truth["neighbour"], "rank": None, "bytes": ROWS["other_processes"]}
    ]


@pytest.mark.parametrize(
    ("name", "heading"), [("text_before", "at its fullest"), ("text_after", "at the failure")]
)
def test_the_text_gives_each_row(card, name, heading):
    table = getattr(card, name).partition(f"The whole card {heading}")[2]
    for row in [
        r"200 MiB .*PyTorch's tensors",
        r"150 MiB .*PyTorch's cache",
        rf"300 MiB .*libcollective\.so, from \S*driver_card\.py:{line_of(SCRIPT, 'take(300')}\b",
        r"124 MiB .*other processes",
        rf"124 MiB in pid {card.truth['neighbour']}\b",
        r" 24(\.0)? MiB .*unattributed",
        r"226 MiB .*free",
    ]:
        assert len(re.findall(row, table)) == 1, f"{row} in {table}"


def test_a_librarys_failure_while_pytorch_holds_cache_is_an_oom_with_a_dump(card):
    (oom,) = card.after["ooms"]

    assert (oom["requested_bytes"], oom["outcome"]) == (250 * MIB, "fatal")
    assert (oom["reported_by"], oom["site"]["owner"]) == ("driver", "libcollective.so")
    assert oom["site"]["line"] == line_of(SCRIPT, "take(250")
    assert oom["evidence"]["idle_bytes"] == ROWS["cache"]
    assert device_of(card.after)["retries"] == 0
    assert card.run.dumps() == [Path(oom["dump"])]
    assert "libcollective.so asked for 250 MiB" in (Path(oom["dump"]) / "report.txt").read_text()
    dumped = gpu_user(card.run.profiler.report(oom["dump"])["processes"], card.truth["neighbour"])
    assert rows_of(dumped["ooms"][0]["card"]) == ROWS


def test_a_process_of_no_profiled_job_is_named_at_an_oom(profiler):
    source = write_c(
        profiler,
        "job.c",
        """
        int main(void) {
            void *block;
            if (cudaMalloc(&block, 600 * MIB))
                return 2;
            printf("%d\\n", getpid());
            fflush(stdout);
            getchar();
        }
        """,
    )
    program = profiler.compile(source)
    shared = {"GPUMEMPROF_SIMULATE_SHARE": profiler.folder}
    with started(profiler, program, bare=True, env={**shared, "LD_PRELOAD": None}) as orphan:
        pid = orphan.pause()
        run = profiler.run(program, status=2, env=shared)
        orphan.finish()

    (oom,) = run.process()["ooms"]
    assert rows_of(oom["card"]) == {
        "other_processes": 600 * MIB,
        "unattributed": 0,
        "free": 424 * MIB,
    }
    assert oom["card"]["other_processes"] == [{"pid": pid, "rank": None, "bytes": 600 * MIB}]
