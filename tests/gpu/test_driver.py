"""The ledger's rules for when memory ends, against the driver's count of free bytes."""

from harness import MIB

from suite import GpuTest, bytes_by_place, place


def line(marker):
    return place("driver.cu", marker)


class Driver(GpuTest):
    needs = ("nvidia", "nvcc")

    def scenario(self, name):
        """Runs it, and checks that we hold what the driver says is taken."""
        flags = ["-x", "c++", "-cudart", "none", "-lcuda"]
        run = self.profile(self.nvcc("driver.cu", "driver", *flags), name)
        device = self.device_of(run)
        self.assert_near(device["reserved_bytes"], run.printed()["taken"])
        return run, device

    def test_virtual_memory_lives_while_mapped_or_referenced(self):
        _, device = self.scenario("virtual_memory")
        self.assertEqual(
            bytes_by_place(device["live_sites"]),
            {
                line("only retained"): 128 * MIB,
                line("only mapped"): 64 * MIB,
                line("never mapped"): 32 * MIB,
            },
        )

    def check_pool(self, name):
        run, device = self.scenario(name)
        pool = run.printed()
        self.assertEqual(bytes_by_place(device["live_sites"]), {line("from pool"): pool["used"]})
        self.assertEqual(device["reserved_bytes"], pool["reserved"])
        self.assertEqual(device["peak_reserved_bytes"], pool["most"])
        return pool

    def test_a_pool_keeps_its_idle_memory(self):
        self.assertGreaterEqual(self.check_pool("pool_keeps")["reserved"], 320 * MIB)

    def test_a_trimmed_pool_gives_it_back(self):
        self.assertLess(self.check_pool("pool_trimmed")["reserved"], 320 * MIB)

    def test_the_default_pool_shrinks_unseen(self):
        run, device = self.scenario("pool_shrinks")
        self.assertEqual(device["reserved_bytes"], run.printed()["reserved"] + 64 * MIB)

    def check_context_ends(self, name):
        run, device = self.scenario(name)
        self.assertEqual(
            bytes_by_place(device["live_sites"]),
            {line("ordered survivor"): 256 * MIB, line("virtual survivor"): 128 * MIB},
        )
        self.assertEqual(self.device_of(run, "pinned")["live_bytes"], 0)

    def test_a_reset_frees_all_but_virtual_and_stream_ordered_memory(self):
        self.check_context_ends("context_reset")

    def test_the_last_release_does_too(self):
        self.check_context_ends("context_released")

    def test_destroying_a_context_does_too(self):
        self.check_context_ends("context_destroyed")

    def test_an_earlier_release_frees_nothing(self):
        _, device = self.scenario("context_still_held")
        self.assertEqual((device["allocations"], device["frees"]), (4, 0))
