"""Writes fixture/nf4.json: what bitsandbytes makes of some matrices.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_nf4
It follows make_fixture.py, which empties fixture/.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import bitsandbytes
import torch
from bitsandbytes import functional
from torch import Tensor

BLOCK = 64
# The record has every widened value whose index is a multiple of this.
STRIDE = 101


def scattered(count: int) -> Tensor:
    """Values that the test makes for itself, in blocks of many sizes."""
    i = torch.arange(count)
    unit = (i * 2654435761 % 2**32).double() / 2**31 - 1
    return (unit * unit * unit * (1 + i // BLOCK % 37) / 256).float()


def corners() -> Tensor:
    """A block with each tie and its neighbours, one of zeros, a tiny one, and an odd end."""
    levels = functional.get_4bit_type("nf4", "cpu")
    ties = (levels[:-1] + levels[1:]) / 2
    near = [torch.nextafter(ties, torch.tensor(end)) for end in (-1.0, 1.0)]
    first = torch.cat([ties, *near, levels, torch.zeros(3)])
    return torch.cat(
        [first, torch.zeros(BLOCK), first * 1e-39, first[:49] * 3, ties * 3, -first[:47] * 7]
    )


def describe(values: Tensor, shape: tuple[int, ...], transposed: bool = False) -> dict[str, Any]:
    """Like transformers, it quantises the transpose of a weight that is [inputs, outputs]."""
    matrix = values.view(shape).T.contiguous() if transposed else values.view(shape)
    codes, state = functional.quantize_4bit(
        matrix, blocksize=BLOCK, compress_statistics=True, quant_type="nf4"
    )
    widened = functional.dequantize_4bit(codes, state)
    return {
        "shape": shape,
        "transposed": transposed,
        "codes_crc32": zlib.crc32(codes.numpy().tobytes()),
        "scales_crc32": zlib.crc32(state.absmax.numpy().tobytes()),
        "widened": (widened.T if transposed else widened).flatten()[::STRIDE].tolist(),
    }


def main() -> None:
    torch.set_num_threads(1)
    cases = [
        {**describe(corners(), (3, 101)), "values": corners().tolist()},
        describe(scattered(15), (3, 5)),
        describe(scattered(24 * 80), (24, 80), transposed=True),
        describe(scattered(3 * 90 * 127), (3, 90, 127)),
    ]
    record = {"made_with": f"bitsandbytes {bitsandbytes.__version__}", "cases": cases}
    (Path(__file__).parent / "fixture" / "nf4.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
