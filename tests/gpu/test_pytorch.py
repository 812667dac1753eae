"""PyTorch against its own counters, and the libraries that it brings."""

from harness import MIB

from suite import DRIVER_SLACK, GpuTest, bytes_by_place, live_blocks, owners_of, place, place_of

WEIGHT_BYTES = 16 * MIB


def line(marker):
    return place("pytorch.py", marker)


class Torch(GpuTest):
    needs = ("nvidia", "torch")

    def assert_share_equals_counters(self, run):
        """For a job in which other libraries hold memory too."""
        counters = run.printed()["counters"]
        (owner,) = owners_of(self.device_of(run), "pytorch")
        tensors = [block["bytes"] for block in live_blocks(run) if block["kind"] == "tensor"]
        self.assertEqual(sum(tensors), counters["live_bytes"])
        self.assertEqual(len(tensors), counters["allocations"] - counters["frees"])
        self.assertEqual(owner["live_bytes"], counters["reserved_bytes"])
        self.assertEqual(owner["peak_bytes"], counters["peak_reserved_bytes"])


class AnyMode:
    variables = ()
    device = "cuda:0"

    def job(self, name, **how):
        return self.python("pytorch.py", name, **how, **dict(self.variables))

    def test_tensors_have_their_lines(self):
        run = self.job("train")
        device = self.device_of(run, self.device)
        self.assertEqual([owner["owner"] for owner in device["owners"]], ["pytorch"])
        self.assertEqual(bytes_by_place(device["live_sites"]).get(line("weight")), WEIGHT_BYTES)
        self.assertEqual(bytes_by_place(device["peak_sites"]).get(line("brief")), 300 * MIB)
        on_host = bytes_by_place(self.device_of(run, "cpu")["live_sites"])
        self.assertEqual(on_host.get(line("on host")), run.printed()["on_host"])
        self.assertLess(sum(on_host.values()), 4 * MIB)

    def test_backward_has_its_caller_s_line(self):
        sites = self.device_of(self.job("train"), self.device)["live_sites"]
        self.assertEqual(bytes_by_place(sites).get(line("backward")), WEIGHT_BYTES)
        (site,) = [site for site in sites if place_of(site) == line("backward")]
        self.assertEqual(site["op"], "MulBackward0")


class Counted(AnyMode):
    def test_totals_equal_pytorch_s(self):
        run = self.job("train")
        counters, device = run.printed()["counters"], self.device_of(run, self.device)
        self.assertEqual({name: device[name] for name in counters}, counters)


class Caching(Counted):
    def test_a_full_card_gives_a_dump(self):
        run = self.job("out_of_memory", status=1)
        job = run.printed()
        oom = self.assert_fatal_oom(run, line("fill"), job["size"])
        self.assertEqual(oom["reported_by"], "framework")
        self.assertEqual(oom["evidence"]["allocated_bytes"], job["counters"]["live_bytes"])
        self.assertEqual(oom["evidence"]["reserved_bytes"], job["counters"]["reserved_bytes"])
        self.assertGreater(self.device_of(run)["retries"], 0)

    def test_a_graph_is_captured_and_counted(self):
        run = self.job("graph")
        self.assertLess(run.printed()["error"], 1e-3)
        self.assert_share_equals_counters(run)
        sites = {block["address"]: place_of(block["site"]) for block in live_blocks(run)}
        self.assertEqual(sites.get(run.printed()["output"]), line("captured"))


class Default(Caching, Torch):
    pass


class ExpandableSegments(Caching, Torch):
    variables = (("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"),)


class AsyncBackend(AnyMode, Torch):
    variables = (("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"),)

    def test_totals_equal_pytorch_s(self):
        run = self.job("train")
        counters, device = run.printed()["counters"], self.device_of(run)
        for name in "reserved_bytes", "peak_reserved_bytes":
            self.assertEqual(device[name], counters[name], name)
        # These counters are the pool's, which may round the loss's four bytes up.
        for name in "live_bytes", "peak_allocated_bytes":
            self.assert_near(device[name], counters[name], slack=512)

    def test_a_full_card_gives_a_dump(self):
        run = self.job("out_of_memory", status=1)
        job = run.printed()
        oom = self.assert_fatal_oom(run, line("fill"), job["size"])
        self.assertEqual(oom["evidence"]["allocated_bytes"], job["count"] * job["size"])


class CachingOff(AnyMode, Torch):
    variables = (("PYTORCH_NO_CUDA_MEMORY_CACHING", "1"),)

    def test_each_tensor_is_a_block(self):
        """PyTorch counts nothing in this mode, so the tensors' own sizes stand in."""
        run = self.job("train")
        tensors = run.printed()["tensors"]
        self.assertEqual(self.device_of(run)["reserved_bytes"], sum(tensors))
        self.assertCountEqual([block["bytes"] for block in live_blocks(run)], tensors)


class Rocm(Counted, GpuTest):
    """ROCm builds report their tensors with CUDA's device type."""

    needs = ("amd", "rocm torch", "hip")
    device = "hip:0"


class Libraries(Torch):
    needs = (*Torch.needs, "real runtime")

    def assert_freed_as_the_driver_says(self, run):
        others = [owner for owner in self.device_of(run)["owners"] if owner["owner"] != "pytorch"]
        freed = sum(owner["peak_bytes"] - owner["live_bytes"] for owner in others)
        self.assert_near(freed, run.printed()["returned"])
        return {owner["owner"] for owner in others}

    def test_cublas_has_its_name_and_line(self):
        run = self.python("pytorch.py", "matrix_product")
        self.assertEqual(run.printed()["value"], 512)
        self.assert_share_equals_counters(run)
        owners = owners_of(self.device_of(run), "libcublas")
        self.assertEqual({place_of(owner["site"]) for owner in owners}, {line("product")})

    def test_cublas_s_handles_take_what_the_driver_says(self):
        names = self.assert_freed_as_the_driver_says(self.python("pytorch.py", "handles", "cublas"))
        self.assertRegex(" ".join(names), r"^(libcublas\S* ?)+$")

    def test_cudnn_s_handles_take_what_the_driver_says(self):
        names = self.assert_freed_as_the_driver_says(self.python("pytorch.py", "handles", "cudnn"))
        # Whether a handle takes device memory at all depends on the release.
        self.assertRegex(" ".join(names), r"^(lib(cudnn|cublas)\S* ?)*$")

    def nccl(self):
        run = self.python("pytorch.py", "all_reduce", "nccl", NCCL_SOCKET_IFNAME="lo")
        device = self.device_of(run)
        owners = owners_of(device, "libnccl")
        self.assertEqual(len(owners), 1, [owner["owner"] for owner in device["owners"]])
        return run, owners[0]

    def test_nccl_has_its_name(self):
        run, owner = self.nccl()
        job = run.printed()
        self.assertEqual(job["value"], 1)
        # Its kernels' code takes memory too, and stays loaded.
        self.assertLess(owner["peak_bytes"], job["taken"] + DRIVER_SLACK)
        self.assertGreater(owner["peak_bytes"], job["returned"] - DRIVER_SLACK)
        (pytorch,) = owners_of(self.device_of(run), "pytorch")
        self.assertEqual(pytorch["peak_bytes"], job["counters"]["peak_reserved_bytes"])

    def test_nccl_has_a_python_line(self):
        _, owner = self.nccl()
        self.assertEqual(place_of(owner["site"]), line("all reduce"))
