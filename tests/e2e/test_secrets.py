"""No token from the environment or the command line reaches anything that we write."""

import base64
import ctypes
import gzip
import json
import re
import struct
import sys
import zlib

import pytest
from harness import MIB
from live_job import puppet
from programs.driver_support import write_python

TOKEN = "hf_NotForAnyOutput"
URL = f"https://me:{TOKEN}@example.invalid/train.py"
VARIABLES = {
    "HF_TOKEN": TOKEN,
    "RANK_TOKEN": TOKEN,
    "DATABASE": URL,
    "SLURM_JOB_ID": "job-on-the-allow-list",
}
SECRETIVE = """
import os, sys
take(3)
runtime.cudaMalloc(*request(2048))
raise {error}(f"{message} with {{sys.argv}} and {{os.environ}}")
"""


def unpacked(file):
    """A file's bytes, decompressed."""
    data = file.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if data.lower().startswith(b"<!doctype html"):
        parts = re.findall(rb'application/octet-stream"[^>]*>([^<]+)</script>', data)
        return data + b"".join(zlib.decompress(base64.b64decode(part)) for part in parts)
    if file.suffix != ".gmp":
        return data
    zstd, size_t = ctypes.CDLL("libzstd.so.1"), ctypes.c_size_t
    zstd.ZSTD_createDCtx.restype = ctypes.c_void_p
    zstd.ZSTD_decompress_usingDict.restype = ctypes.c_ssize_t
    context, out = ctypes.c_void_p(zstd.ZSTD_createDCtx()), ctypes.create_string_buffer(MIB)
    chunks, data = [b""], data[16:]
    while data:
        end = 4 + struct.unpack_from("<I", data)[0]
        packed, prefix, data = data[4:end], chunks[-1], data[end:]
        size = zstd.ZSTD_decompress_usingDict(
            context, out, size_t(MIB), packed, size_t(len(packed)), prefix, size_t(len(prefix))
        )
        assert size >= 0
        chunks.append(out.raw[:size])
    zstd.ZSTD_freeDCtx(context)
    return b"".join(chunks)


def assert_clean(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    assert [file for file in files if TOKEN.encode() in unpacked(file)] == []


def write_job(profiler, error="RuntimeError", message="CUDA out of memory"):
    return write_python(profiler, "train.py", SECRETIVE.format(error=error, message=message))


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "train.py", "--api-key", TOKEN, f"--token={TOKEN}", URL],
        [sys.executable, "-X", TOKEN, "-m", "train", TOKEN],
        [sys.executable, "-c", f"{TOKEN} = 1; import train"],
        [sys.executable, "-Bc", f"{TOKEN}=__import__('train')"],
        [sys.executable, "-mtrain", TOKEN],
        [sys.executable, "-", TOKEN],
        ["sh", "-c", f"KEY={TOKEN} {sys.executable} train.py {TOKEN} || exit 1"],
        ["env", f"KEY={TOKEN}", sys.executable, "train.py"],
    ],
    ids=["script", "module", "code", "joined-options", "joined-module", "stdin", "shell", "env"],
)
def test_no_command_line_leaves_a_token_in_the_run_folder(profiler, command):
    write_job(profiler, "ValueError", "failed")
    run = profiler.run(*command, stdin="import train", status=1, env=VARIABLES)
    (dump,) = run.dumps()

    assert b"job-on-the-allow-list" in unpacked(dump / "ledger.gmp")
    assert_clean(run.folder)


@pytest.mark.parametrize(("program", "word"), [("python3", URL), ("python-uploader", TOKEN)])
def test_a_word_where_a_script_would_be_is_kept_only_if_it_is_one(profiler, program, word):
    (profiler.folder / program).symlink_to(puppet(profiler))
    # To the puppet, a word that starts with = is its first step.
    run = profiler.run(f"./{program}", f"={word}", "batch=2000")
    assert run.process()["command"] == program
    assert_clean(run.folder)


def test_a_path_with_spaces_is_not_cut_like_a_title(profiler):
    folder = profiler.folder / "my project"
    folder.mkdir()
    (folder / "python3").symlink_to(sys.executable)
    script = write_job(profiler).rename(folder / "train it.py")
    run = profiler.run(folder / "python3", script, TOKEN, status=1, env=VARIABLES)
    assert run.process()["command"] == f"python3 {script}"
    assert_clean(run.folder)


@pytest.mark.parametrize("source", ["argument", "url", "variable", "removed", "added"])
def test_a_message_about_memory_is_kept_with_tokens_masked(profiler, source):
    before = {
        "argument": "token = sys.argv[1].partition('=')[2]",
        "url": "token = sys.argv[1].split(':')[2].partition('@')[0]",
        "variable": "token = os.environ['KEY']",
        "removed": "token = os.environ.pop('KEY')",
        "added": "token = os.environ['KEY'] = input()",
    }[source]
    fail = "take(1)\nraise RuntimeError(f'CUDA out of memory for <{token}> in backend:native')"
    script = write_python(profiler, "job.py", f"import os, sys\n{before}\n{fail}")
    arguments = {"argument": [f"--token={TOKEN}"], "url": [URL]}.get(source, [])
    env = {"KEY": TOKEN if source in ("variable", "removed") else None}
    env["PYTORCH_ALLOC_CONF"] = "backend:native"
    run = profiler.run(sys.executable, script, *arguments, stdin=TOKEN, status=1, env=env)

    message = json.loads((run.dumps()[0] / "metadata.json").read_text())["exception_message"]
    assert message == f"CUDA out of memory for <{'*' * len(TOKEN)}> in backend:native"
    assert_clean(run.folder)


def test_a_variable_given_as_the_command_is_not_echoed(profiler):
    run = profiler.run(f"HF_TOKEN={TOKEN}", "true", status=127)
    assert "HF_TOKEN=... is not a command" in run.stderr
    assert TOKEN not in run.stderr


def test_no_view_of_a_run_holds_a_token(profiler):
    run = profiler.run(sys.executable, write_job(profiler), URL, status=1, env=VARIABLES)
    views = profiler.folder / "views"
    views.mkdir()

    def save(name, *arguments):
        # Whoever reads the run has tokens of their own.
        result = profiler.command(*arguments, status=None, env=VARIABLES)
        assert result.returncode in (0, 3), result.stderr
        (views / f"{name}.txt").write_text(result.stdout + result.stderr)

    summary = run.stderr.rpartition("RuntimeError: ")[2].partition("\n")[2]
    assert "gpumemprof" in summary
    (views / "summary.txt").write_text(summary)
    save("report", "report", "--stacks", run.folder)
    save("blocks", "report", "--json", "--blocks", run.folder)
    save("diff", "diff", run.folder, run.folder)
    for command in "analyze", "monitor", "track":
        save(command, command, "-o", views / f"{command}.json", run.folder)
    save("info", "info", "--detailed", "--json", run.folder)
    save("diagnose", "diagnose", "-o", views / "bundle", run.folder)
    listed = profiler.command("export", "--help").stdout.partition("Formats:")[2]
    formats = set(re.findall(r"^  (\w+) ", listed, re.MULTILINE)) - {"png"}
    assert formats >= {"html", "chrome", "snapshot", "pprof", "folded", "csv", "json"}
    for name in formats:
        save(name, "export", "--format", name, "-o", views / name, run.folder)
    assert b"train.py" in unpacked(views / "html")
    assert b"train.py" in unpacked(views / "pprof")
    assert_clean(views)
    assert_clean(run.folder)


@pytest.mark.parametrize("command", ["diagnose", "track", "analyze"])
def test_a_command_that_runs_the_job_saves_none_of_its_tokens(profiler, command):
    job = [sys.executable, write_job(profiler), f"--token={TOKEN}", URL]
    output = profiler.folder / ("saved" if command == "diagnose" else "saved.json")
    options = ["--simulate", "1G", "-o", output]
    result = profiler.command(command, *options, "--", *job, status=None, env=VARIABLES)
    assert output.exists()
    assert TOKEN not in result.stdout
    assert_clean(profiler.folder)


def test_a_dump_made_from_python_has_its_message_masked(profiler, build):
    script = """
        import os, gpumemprof

        tracker = gpumemprof.CPUMemoryTracker(enable_oom_flight_recorder=True, oom_dump_dir="dumps")
        tracker.start_tracking()
        tracker.handle_exception(MemoryError(f"no room for {os.environ['HF_TOKEN']}"), "loading")
    """
    env = {**VARIABLES, "PYTHONPATH": build / "lib/gpumemprof/python"}
    profiler.run(sys.executable, profiler.write("job.py", script), simulate=None, env=env)
    (metadata,) = profiler.folder.glob("dumps/*/metadata.json")
    message = json.loads(metadata.read_text())["exception_message"]
    assert message == f"no room for {'*' * len(TOKEN)}"
    assert_clean(profiler.folder)
