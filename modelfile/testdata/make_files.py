"""Write the model files of this folder with NumPy and safetensors.

Run `python make_files.py` after `pip install numpy safetensors ml_dtypes`.
"""

import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

HERE = Path(__file__).parent

# -3, -2.75, ... 2.75: exact in every float type, and telling of the order.
RAMP = (np.arange(24) / 4 - 3).reshape(2, 3, 4)


def write_npy() -> None:
    for name, dtype in {
        "float16": "<f2",
        "float32": "<f4",
        "float64": "<f8",
        "big_endian": ">f4",
        "longdouble": "<f16",
        "integers": "<i8",
    }.items():
        np.save(HERE / f"{name}.npy", RAMP.astype(dtype))
    np.save(HERE / "fortran.npy", np.asfortranarray(RAMP.astype(">f2")))
    np.save(HERE / "scalar.npy", np.float32(-3))
    np.save(HERE / "nan.npy", np.array([1, 2, np.nan], np.float32))
    np.save(HERE / "huge.npy", np.array([1, 1e39]))
    with (HERE / "version3.npy").open("wb") as file:
        np.lib.format.write_array(file, RAMP, version=(3, 0))
    np.savez(HERE / "archive.npz", weights=RAMP)


def write_safetensors() -> None:
    flat = RAMP.ravel()
    save_file(
        {
            "norm.weight": flat[18:].astype(np.float64),
            "norm.num_batches_tracked": np.array(2**62 + 1, np.int64),
            "mask": np.array([True, False, True]),
            "head.scale": np.array(flat[17], np.float32),
            "head.bias": flat[12:17].astype(ml_dtypes.bfloat16),
            "empty": np.zeros((0, 3), np.float32),
            "conv.weight": flat[:12].reshape(3, 2, 2).astype(np.float16),
        },
        HERE / "mixed.safetensors",
        metadata={"format": "pt"},
    )
    unusable: dict[str, NDArray[np.generic]] = {
        "infinity": np.array([0, -np.inf], np.float16),
        "integers": np.arange(3),
        "float8": flat.astype(ml_dtypes.float8_e4m3fn),
    }
    for name, tensor in unusable.items():
        save_file({"w": tensor}, HERE / f"{name}.safetensors")


def write_others() -> None:
    (HERE / "nested.json").write_text(json.dumps(RAMP.tolist()) + "\n")
    (HERE / "pickle.pt").write_bytes(pickle.dumps({"w": [1.0]}, protocol=2))


if __name__ == "__main__":
    write_npy()
    write_safetensors()
    write_others()
