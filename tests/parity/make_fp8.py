"""Writes fixture/fp8/: what PyTorch's fp8 types make of the model of fp8.cc in 3 steps of SGD.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_fp8
It follows make_fixture.py, which empties fixture/.

One rounding to 16 bits that is made elsewhere would move elements to other fp8 numbers, and the
gradients by almost as much as fp8 itself does. So the model computes in fp32, and rounds just where
mixed precision does.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

FOLDER = Path(__file__).parent / "fixture" / "fp8"
TOKENS = 6 * 7
INPUTS, WIDTH, HIDDEN, OUTPUTS = 32, 16, 48, 16
STEPS = 3
RATE = 0.1


def through_fp8(x: Tensor, dtype: torch.dtype) -> Tensor:
    """torchao's tensorwise cast, with round_scales_to_power_of_2, and back."""
    scale = torch.finfo(dtype).max / x.abs().max().double().clamp(min=1e-12)
    scale = scale.log2().floor().exp2().float()
    return (x * scale).to(dtype).float() / scale


class Fp8Product(torch.autograd.Function):  # type: ignore[misc]
    """x @ weight.T, and both of its gradients, on operands in fp8."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        x, weight = (through_fp8(t, torch.float8_e4m3fn) for t in (x, weight))
        ctx.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        dy = through_fp8(gradients[0], torch.float8_e5m2)
        return dy @ weight, dy.T @ x


def product(x: Tensor, weight: Tensor) -> Tensor:
    result: Tensor = Fp8Product.apply(x, weight)
    return result


def rounded(x: Tensor) -> Tensor:
    """Rounds a tensor to bf16, and its gradient too."""
    return x.bfloat16().float()


def loss_of(masters: dict[str, Tensor], x: Tensor, targets: Tensor) -> Tensor:
    # A weight's gradient stays in fp32.
    w = {name: master + (rounded(master) - master).detach() for name, master in masters.items()}
    h = rounded(product(rounded(x), w["stem.weight"].T) + w["stem.bias"])
    for block in ("first", "second"):
        gate = rounded(product(h, w[f"{block}.gate_proj.weight"]))
        # The gradients of the residual and of up_proj are added before that of gate_proj is.
        h = rounded(h)
        up = rounded(product(h, w[f"{block}.up_proj.weight"]))
        gated = rounded(rounded(torch.nn.functional.silu(gate)) * up)
        h = rounded(h + product(gated, w[f"{block}.down_proj.weight"]))
    return (rounded(h @ w["head.weight"].T) - targets).square().mean()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    shapes = {"stem.weight": (INPUTS, WIDTH), "head.weight": (OUTPUTS, WIDTH)}
    for block in ("first", "second"):
        shapes[f"{block}.gate_proj.weight"] = shapes[f"{block}.up_proj.weight"] = (HIDDEN, WIDTH)
        shapes[f"{block}.down_proj.weight"] = (WIDTH, HIDDEN)
    masters = {name: 0.15 * torch.randn(shape) for name, shape in shapes.items()}
    masters["stem.bias"] = 0.15 * torch.randn(WIDTH)
    # With this element, the last rank's shard has a larger scale than the others have.
    masters["first.up_proj.weight"][-1, -1] = 2
    x, targets = torch.randn(TOKENS, INPUTS), torch.randn(TOKENS, OUTPUTS)

    stored = {"x": x, "targets": targets}
    stored |= {f"before.{name}": master.clone() for name, master in masters.items()}
    optimizer = torch.optim.SGD([master.requires_grad_() for master in masters.values()], RATE)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_of(masters, x, targets)
        torch.autograd.backward(loss)
        losses.append(loss.detach())
        for name, master in masters.items():
            if step == 0 and master.grad is not None:
                stored[f"gradient.{name}"] = master.grad.clone()
        optimizer.step()
    stored |= {f"after.{name}": master.detach() for name, master in masters.items()}
    stored["losses"] = torch.stack(losses)
    FOLDER.mkdir(exist_ok=True)
    save_file({name: t.contiguous() for name, t in stored.items()}, FOLDER / "sgd.safetensors")


if __name__ == "__main__":
    main()
