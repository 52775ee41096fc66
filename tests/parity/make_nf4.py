"""Records what bitsandbytes makes of some matrices, and PEFT's 5 steps on bases in NF4.

With the Python of bench/environment.yml, in the root: python -m tests.parity.make_nf4
It follows make_adapters.py, whose first adapters it starts from.
"""

import json
import zlib
from typing import Any

import bitsandbytes
import peft
import torch
import transformers
from bitsandbytes import functional
from safetensors.torch import save_file
from torch import Tensor

from tests.parity.make_adapters import ADAPTERS, read_data
from tests.parity.make_fixture import FIXTURE, take_steps
from tests.parity.reference import load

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


def widened_model(name: str) -> Any:
    """The model in fp32, with the values that it has when transformers loads it in NF4."""
    folder = FIXTURE / name / "model"
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    packed = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, quantization_config=config, device_map="cpu"
    )
    model = load(folder)
    for path, module in packed.named_modules():
        if isinstance(module, bitsandbytes.nn.Linear4bit):
            widened = functional.dequantize_4bit(module.weight.data, module.weight.quant_state)
            layer = model.get_submodule(path)
            is_linear = isinstance(layer, torch.nn.Linear)
            layer.weight.data.copy_(widened if is_linear else widened.T)
    return model


def write_steps(name: str) -> None:
    folder, kind = FIXTURE / "adapters" / name, ADAPTERS[name][0]
    model = peft.PeftModel.from_pretrained(widened_model(name), folder / "first", is_trainable=True)
    record = json.loads((folder / f"{kind}.json").read_text())
    record["made_with"] += f", bitsandbytes {bitsandbytes.__version__}"
    record["loss"], record["grad_norm"] = take_steps(
        model.get_base_model(), kind, read_data(name), torch.float32
    )
    (folder / f"{kind}-nf4.json").write_text(json.dumps(record, indent=2) + "\n")
    last = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    save_file(last, folder / f"{kind}-nf4.safetensors")


def main() -> None:
    torch.set_num_threads(1)
    cases = [
        {**describe(corners(), (3, 101)), "values": corners().tolist()},
        describe(scattered(15), (3, 5)),
        describe(scattered(24 * 80), (24, 80), transposed=True),
        describe(scattered(3 * 90 * 127), (3, 90, 127)),
    ]
    record = {"made_with": f"bitsandbytes {bitsandbytes.__version__}", "cases": cases}
    (FIXTURE / "nf4.json").write_text(json.dumps(record) + "\n")
    for name in ("untied", "gpt2"):
        write_steps(name)


if __name__ == "__main__":
    main()
