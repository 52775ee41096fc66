"""Prints the FLOP/s of one library on large square products, with every core or with one GPU.

Usage: matmul_rate.py openblas|onednn|pytorch|cuda

The first three multiply in fp32, and `cuda` is PyTorch in bf16. Each needs a process of its own,
because the libraries' idle threads spin.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import partial

import numpy as np

SECONDS = 1.5  # For each size.

Product = Callable[[], object]


def matrices(size: int) -> list[np.ndarray]:
    return [np.random.default_rng(i).standard_normal((size, size), np.float32) for i in range(3)]


def address(matrix: np.ndarray) -> c_void_p:
    pointer: c_void_p = matrix.ctypes.data_as(c_void_p)  # It keeps the matrix alive.
    return pointer


def openblas(size: int) -> Product:
    row_major, plain = 101, 111
    sgemm = ctypes.CDLL(f"{sys.prefix}/lib/libopenblas.so.0").cblas_sgemm
    a, b, c = map(address, matrices(size))
    layout = (row_major, plain, plain, size, size, size)
    return partial(sgemm, *layout, c_float(1), a, size, b, size, c_float(0), c, size)


def onednn(size: int) -> Product:
    cpu, in_order, f32 = 1, 1, 3
    source, weights, destination = 1, 33, 17
    library = ctypes.CDLL(f"{sys.prefix}/lib/libdnnl.so.3")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, f"dnnl_{name}")(*arguments):
            sys.exit(f"dnnl_{name} returned {status}")

    def create(name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        call(name, byref(handle), *arguments)
        return handle

    class Argument(ctypes.Structure):
        _fields_ = (("role", c_int), ("memory", c_void_p))

    engine = create("engine_create", cpu, c_size_t(0))
    stream = create("stream_create", engine, in_order)
    shape, strides = (c_int64 * 12)(size, size), (c_int64 * 12)(size, 1)
    square = create("memory_desc_create_with_strides", 2, shape, f32, strides)
    plan = create("matmul_primitive_desc_create", engine, square, square, None, square, None)
    primitive = create("primitive_create", plan)
    buffers = list(map(address, matrices(size)))

    def product() -> None:
        memories = [create("memory_create", square, engine, buffer) for buffer in buffers]
        arguments = (Argument * 3)(*map(Argument, (source, weights, destination), memories))
        call("primitive_execute", primitive, stream, 3, arguments)
        call("stream_wait", stream)
        for memory in memories:
            call("memory_destroy", memory)

    return product


def pytorch(size: int) -> Product:
    import torch

    a, b, c = map(torch.from_numpy, matrices(size))
    return partial(torch.mm, a, b, out=c)


def cuda(size: int) -> Product:
    import torch

    a, b, c = (torch.from_numpy(x).to("cuda", torch.bfloat16) for x in matrices(size))

    def product() -> None:
        torch.mm(a, b, out=c)
        torch.cuda.synchronize()

    return product


LIBRARIES = {
    "openblas": (openblas, (1024, 2048, 3072)),
    "onednn": (onednn, (1024, 2048, 3072)),
    "pytorch": (pytorch, (1024, 2048, 3072)),
    "cuda": (cuda, (8192, 16384)),
}


def median_seconds(product: Product) -> float:
    product()
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        product()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    prepare, sizes = LIBRARIES[sys.argv[1]]
    print(max(2 * size**3 / median_seconds(prepare(size)) for size in sizes))


if __name__ == "__main__":
    main()
