"""The weights file: safetensors, with the model's description in its metadata."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from edgecount.detection.model_file import ModelInfo
from edgecount.errors import EdgecountError
from edgecount_export.network import Network

FORMAT_KEY = "edgecount.weights"
FORMAT_VERSION = "1"
ARCHITECTURE = "mobilenet"
BUNDLED_COTTON = Path(__file__).parent / "bundled" / "cotton.safetensors"


def save_weights(path: Path, state: dict[str, Tensor], info: ModelInfo) -> None:
    """Kernels are stored as FP16, which halves the file. Batch norm's statistics need FP32's range."""
    tensors = {name: value.half() if value.ndim == 4 else value for name, value in state.items()}
    write_tensors(path, tensors, {FORMAT_KEY: FORMAT_VERSION, "architecture": ARCHITECTURE, **info.to_metadata()})


def load_weights(path: str | Path) -> tuple[Network, ModelInfo]:
    tensors, metadata = read_tensors(Path(path))
    if FORMAT_KEY not in metadata:
        raise EdgecountError(
            f"{path} does not hold edgecount weights. Give the weights.safetensors that `edgecount train` wrote."
        )
    if metadata[FORMAT_KEY] != FORMAT_VERSION or metadata.get("architecture") != ARCHITECTURE:
        raise EdgecountError(f"{path} comes from a newer edgecount. Upgrade edgecount to read it.")
    info = ModelInfo.from_metadata(metadata, path)
    network = Network(len(info.names))
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise EdgecountError(f"{path}: its tensors do not fit its architecture. Restore or retrain it.") from None
    return network.eval(), info


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """An interruption leaves the earlier file whole."""
    partial = path.with_name(path.name + ".partial")
    save_file(
        {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()},
        partial,
        metadata,
    )
    partial.replace(path)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, OSError):
        raise EdgecountError(
            f"{path} is missing or is not a safetensors file. Give one that `edgecount train` wrote."
        ) from None
