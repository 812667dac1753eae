"""HIP, and the files through which the collector samples AMD's cards."""

import sys

from harness import MIB

from machine import JOBS
from suite import GpuTest, bytes_by_place, place, place_of, rows_of


class Hip(GpuTest):
    needs = ("amd or simulated", "hip")

    def test_hip_malloc_has_its_bytes_and_line(self):
        run = self.python("amd.py", "allocate", self.machine.hip)
        device = self.device_of(run, "hip:0")
        self.assertEqual(bytes_by_place(device["live_sites"]), {place("amd.py", "kept"): 256 * MIB})
        self.assert_near(device["reserved_bytes"], run.printed()["taken"])
        self.assertEqual(device["capacity_bytes"], run.printed()["total"])

    def test_a_failed_hip_malloc_is_recorded_and_keeps_its_error(self):
        run = self.python("amd.py", "allocate", self.machine.hip)
        plain = self.unprofiled(sys.executable, "-B", JOBS / "amd.py", "allocate", self.machine.hip)
        self.assertEqual(run.printed()["errors"], plain["errors"])
        self.assertEqual(
            [(place_of(oom["site"]), oom["outcome"]) for oom in self.process_of(run)["ooms"]],
            [(place("amd.py", "too much"), "caught")],
        )


class Sysfs(GpuTest):
    needs = ("amd", "hip")

    def readings(self):
        run = self.python("amd.py", "sysfs", self.machine.hip)
        return self.device_of(run, "hip:0"), run.printed()["before"], run.printed()["after"]

    def test_the_card_s_files_follow_our_total(self):
        device, before, after = self.readings()
        self.assert_near(device["reserved_bytes"], after["used"] - before["used"])
        self.assert_near(device["card"]["capacity_bytes"], after["total"])
        self.assert_near(rows_of(device["card"])["free"], after["total"] - after["used"])

    def test_kfd_s_file_for_the_process_does_too(self):
        device, before, after = self.readings()
        if after["own"] is None:
            self.skipTest("KFD has no vram_* file for this pid, as in a container")
        self.assert_near(device["reserved_bytes"], after["own"] - before["own"])
        # This row is known only once the collector has found that file.
        self.assertIn("other_processes", rows_of(device["card"]))
