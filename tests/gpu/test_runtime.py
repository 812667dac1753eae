"""Programs that nvcc built."""

from harness import MIB

from suite import GpuTest, bytes_by_place, place


def line(marker):
    return place("runtime.cu", marker)


class Runtime:
    def program(self):
        return self.nvcc("runtime.cu", self.cudart, "-cudart", self.cudart, "-lpthread")

    def test_each_kind_has_its_bytes_file_and_line(self):
        run = self.profile(self.program(), "kinds")
        device = self.device_of(run)
        live = {
            line("plain"): 100 * MIB + 1,
            line("pitched"): run.printed()["pitch"] * 3000,
            line("managed"): 3 * MIB,
            line("ordered"): 7 * MIB,
        }
        self.assertEqual(bytes_by_place(device["live_sites"]), live)
        self.assertEqual(bytes_by_place(device["peak_sites"]), {**live, line("brief"): 200 * MIB})
        self.assertEqual(
            bytes_by_place(self.device_of(run, "pinned")["live_sites"]),
            {line("pinned"): 4 * MIB, line("registered"): 5 * MIB},
        )

    def test_each_call_counts_once_for_the_program(self):
        run = self.profile(self.program(), "kinds")
        device = self.device_of(run)
        self.assertEqual((device["allocations"], device["frees"]), (5, 1))
        self.assertEqual([owner["owner"] for owner in device["owners"]], [self.program().name])
        self.assertEqual(run.printed()["value"], 0 if self.machine.simulated else 42)

    def test_a_full_card_gives_a_dump(self):
        run = self.profile(self.program(), "out_of_memory", status=1)
        job = run.printed()
        self.assertEqual(job["error"], 2)
        oom = self.assert_fatal_oom(run, line("fill"), job["size"])
        self.assertEqual(
            bytes_by_place(oom["live_sites"]), {line("fill"): job["count"] * job["size"]}
        )
        self.assert_near(oom["evidence"]["free_bytes"], job["free"])

    def test_the_last_error_is_as_without_us(self):
        expected = self.unprofiled(self.program(), "errors")
        self.assertEqual(expected["too much"], [2, 2, 0])
        self.assertEqual(expected["malloc after an error"], [0, 101, 0])
        run = self.profile(self.program(), "errors")
        self.assertEqual(run.printed(), expected)
        self.assertEqual([oom["outcome"] for oom in self.process_of(run)["ooms"]], ["caught"])

    def test_our_questions_spoil_no_capture(self):
        run = self.profile(self.program(), "capture")
        self.assertEqual(run.printed(), self.unprofiled(self.program(), "capture"))
        device = self.device_of(run)
        self.assertEqual(bytes_by_place(device["peak_sites"]).get(line("during capture")), 10 * MIB)
        # The graph's node of 500 MiB is no allocation.
        self.assertLessEqual(device["peak_allocated_bytes"], 16 * MIB)

    def test_a_device_reset_frees_everything(self):
        run = self.profile(self.program(), "reset")
        device = self.device_of(run)
        self.assertEqual(bytes_by_place(device["live_sites"]), {line("after reset"): 128 * MIB})
        self.assert_near(device["reserved_bytes"], run.printed()["taken"])
        self.assertEqual(self.device_of(run, "pinned")["live_bytes"], 0)

    def test_a_context_alone_is_no_missed_gpu(self):
        run = self.profile(self.program(), "context_only")
        self.assertEqual(self.process_of(run)["coverage"], "full")
        self.assertNotIn("none of its calls", run.stderr)


class Shared(Runtime, GpuTest):
    needs = ("nvidia", "nvcc")
    cudart = "shared"


class Static(Runtime, GpuTest):
    """No runtime call can be interposed here, so all that we see has come through the driver."""

    needs = ("nvidia", "nvcc", "real runtime")
    cudart = "static"
