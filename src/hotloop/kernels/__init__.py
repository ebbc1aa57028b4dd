"""Native code for float32 networks on a CPU, compiled by Numba and kept in a cache on disk.

- `jit` holds the decorators that compile a function, and `cache` keeps the results between runs.
- `machine_code` compiles LLVM IR without Numba, for capture. Both store their code through `cache_folder`.
- `tile` is the matrix kernel.
- `elementwise` and `tanh` are activations, pooling and dropout, with their derivatives.
- `sums` adds up vectors in a fixed order.
- `optimizer` clips gradients and takes a step of Adam, AdamW or RMSprop.
- `peak` measures the most arithmetic that a core can do.
- `randomness` draws random numbers, and `helper_thread` hands a job to a second core.
- `intrinsics`, `prefetch` and `cycles` reach instructions that Numba does not offer.

Every kernel gives the same bits whether it was just compiled or came from the cache. None allocates memory.
"""
