"""What earlier releases wrote must open, whole, for ever. Never record these again."""

from pathlib import Path

import pytest
from harness import MIB, device_of

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("options", [[], ["--replay"]])
@pytest.mark.parametrize("pattern", ["v1", "v1/oom_dumps/*"])
def test_format_1_opens_whole(profiler, pattern, options):
    (path,) = FIXTURES.glob(pattern)
    report = profiler.report(path, *options)

    assert (report["complete"], report["simulated"]) == (True, True)
    (process,) = report["processes"]
    device = device_of(process)
    assert (device["allocations"], device["peak_allocated_bytes"]) == (13, 484 * MIB)
    assert [(site["line"], site["bytes"]) for site in device["peak_sites"]] == [
        (12, 384 * MIB),
        (11, 100 * MIB),
    ]
    tensors = device_of(process, "cuda:1")
    assert (tensors["peak_allocated_bytes"], tensors["live_bytes"]) == (1536, 512)
    assert device_of(process, "cpu")["live_bytes"] == 4096
    (oom,) = process["ooms"]
    assert (oom["requested_bytes"], oom["outcome"]) == (32 * MIB, "fatal")
    assert oom["site"]["source"] == "while runtime.cudaMalloc(*request(32)) == 0:"
    assert Path(oom["dump"]).parent == FIXTURES / "v1/oom_dumps"
    assert (oom["cause"], oom["culprit"]["line"]) == ("leak", 12)
    assert [leak["bytes_per_step"] for leak in oom["leaks"]] == [32 * MIB]
    assert [alert["kind"] for alert in process["alerts"]] == ["leak", "leak", "usage"]
