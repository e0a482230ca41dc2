"""Quantises the exported models with ONNX Runtime's own tools, as people do before they deploy them."""

import argparse
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


class OneBatch(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, file: Path) -> None:
        self.left = [dict(np.load(file))]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def dynamic(source: Path, target: Path) -> None:
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(onnx.load(source), target, op_types_to_quantize=["MatMul"], extra_options=options)


def static(source: Path, target: Path) -> None:
    calibration = OneBatch(source.with_suffix(".0.in.npz"))
    quantization.quantize_static(source, target, calibration, activation_type=quantization.QuantType.QUInt8)


def four_bits(source: Path, target: Path) -> None:
    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(target))


VARIANTS: dict[str, Callable[[Path, Path], None]] = {
    "bert_int8": dynamic,
    "llama_decode_int8": dynamic,
    "llama_decode_int4": four_bits,
    "llama_int4": four_bits,
    "resnet_int8": static,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that models.py filled")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    for name, quantise in VARIANTS.items():
        source, target = args.models / f"{name.rsplit('_', 1)[0]}.onnx", args.folder / f"{name}.onnx"
        if not target.exists():
            shutil.copy(source.with_suffix(".0.in.npz"), target.with_suffix(".0.in.npz"))
            quantise(source, target)


if __name__ == "__main__":
    main()
