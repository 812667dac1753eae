"""JAX and CuPy, which we see only through the driver."""

from job import MIB, finish, run


def jax_buffers():
    import jax
    import jax.numpy as jnp

    (device, *_) = jax.devices("gpu")
    first = jnp.ones(96 * MIB, jnp.uint8).block_until_ready()  # <first>
    brief = jnp.ones(200 * MIB, jnp.uint8).block_until_ready()
    brief.delete()
    second = jnp.ones(40 * MIB, jnp.uint8).block_until_ready()  # <second>
    buffers = [[each.unsafe_buffer_pointer(), each.nbytes] for each in (first, second)]
    finish(stats=device.memory_stats(), buffers=buffers)


def cupy_pool():
    import cupy

    pool = cupy.get_default_memory_pool()
    kept = cupy.zeros(96 * MIB, cupy.uint8)  # <kept>
    cupy.zeros(200 * MIB, cupy.uint8)
    most = pool.total_bytes()
    pool.free_all_blocks()
    cupy.zeros(40 * MIB, cupy.uint8)  # <cached>
    cupy.cuda.Device().synchronize()
    finish(total=pool.total_bytes(), most=most, address=kept.data.ptr)


run(globals())
