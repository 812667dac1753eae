"""JAX and CuPy, against their own counters and addresses."""

from harness import MIB

from suite import GpuTest, bytes_by_place, live_blocks, place, place_of


def line(marker):
    return place("arrays.py", marker)


class Jax(GpuTest):
    needs = ("nvidia", "jax", "real runtime")

    def job(self, allocator):
        return self.python(
            "arrays.py",
            "jax_buffers",
            JAX_PLATFORMS="cuda",
            XLA_PYTHON_CLIENT_ALLOCATOR=allocator,
            XLA_PYTHON_CLIENT_PREALLOCATE=None,
            XLA_PYTHON_CLIENT_MEM_FRACTION=None,
            XLA_CLIENT_MEM_FRACTION=0.25,
        )

    def test_the_arena_is_jax_s_pool(self):
        run = self.job("default")
        self.assertEqual(self.process_of(run)["ooms"], [])
        arena = max(live_blocks(run), key=lambda block: block["bytes"])
        self.assert_near(arena["bytes"], run.printed()["stats"]["pool_bytes"], slack=2 * MIB)
        self.assertRegex(arena["owner"], "xla|jax")

    def buffers(self):
        run = self.job("platform")
        self.process_of(run)
        large = [block for block in live_blocks(run) if block["bytes"] >= 40 * MIB]
        return run, sorted(large, key=lambda block: -block["bytes"])

    def test_the_platform_allocator_shows_each_buffer(self):
        run, blocks = self.buffers()
        seen = [[block["address"], block["bytes"]] for block in blocks]
        self.assertEqual(seen, run.printed()["buffers"])

    def test_each_buffer_has_its_line(self):
        _, blocks = self.buffers()
        lines = [place_of(block["site"]) for block in blocks]
        self.assertEqual(lines, [line("first"), line("second")])


class Cupy(GpuTest):
    needs = ("nvidia", "cupy", "real runtime")

    def test_totals_equal_the_pool_s(self):
        run = self.python("arrays.py", "cupy_pool")
        pool, device = run.printed(), self.device_of(run)
        self.assertEqual(device["reserved_bytes"], pool["total"])
        self.assertEqual(device["peak_reserved_bytes"], pool["most"])

    def test_each_block_has_its_line(self):
        run = self.python("arrays.py", "cupy_pool")
        self.assertEqual(
            bytes_by_place(self.device_of(run)["live_sites"]),
            {line("kept"): 96 * MIB, line("cached"): 40 * MIB},
        )
        self.assertIn(run.printed()["address"], [block["address"] for block in live_blocks(run)])
