"""Opening a model, ours or another tool's, into the one form that every back end runs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from edgecount.detection.model_file import (
    FORMAT_KEY,
    SIZE_RANGE,
    ModelInfo,
    find_model,
    not_a_model,
    read_info,
    refuse_if_huge,
)
from edgecount.errors import EdgecountError

if TYPE_CHECKING:
    import onnx  # it takes half a second to import, so a plain run does without

METADATA_FIELD = 14
"""Of ONNX's ModelProto."""


@dataclass(frozen=True)
class Model:
    name: str
    """As the user gave it."""
    path: Path
    info: ModelInfo
    content: bytes = field(repr=False)
    """A whole ONNX file in edgecount's format."""

    @property
    def is_int8(self) -> bool:
        return b"DequantizeLinear" in self.content

    @property
    def int8_path(self) -> Path:
        """Where `edgecount export --int8` puts its INT8 form."""
        return self.path.with_name(f"{self.path.stem}-int8.onnx")

    def in_int8(self) -> Model:
        """It keeps its name and its settings."""
        if not (self.is_int8 or self.int8_path.is_file()):
            raise EdgecountError(
                f"{self.name} has no INT8 form. Make it with: edgecount export {self.name} --int8 PHOTOS"
            )
        return self if self.is_int8 else replace(self, content=open_model(self.int8_path).content)

    def at_size(self, side: int | None) -> Model:
        """To run at another longest side than its own."""
        if side is None or side == self.info.size:
            return self
        if self.info.frame:
            raise EdgecountError(f"{self.name} has a fixed input. Leave out --input-size, or export it as dynamic.")
        if side not in SIZE_RANGE:
            raise EdgecountError(f"--input-size runs from {SIZE_RANGE[0]} to {SIZE_RANGE[-1]}.")
        return replace(self, info=replace(self.info, size=side))

    def graph(self) -> onnx.ModelProto:
        import onnx

        return onnx.load_from_string(self.content)


def open_model(model: str | Path | Model, layout: str | None = None) -> Model:
    """`model` is a bundled model's name or an ONNX file. `layout` names another tool's output, if it cannot be told."""
    if isinstance(model, Model):
        return model
    path = find_model(model)
    refuse_if_huge(path)
    content = path.read_bytes()
    metadata = _metadata(content, path)
    is_ours = FORMAT_KEY in metadata
    if not is_ours or b"location" in content:  # the key of any external data
        from edgecount.detection.foreign import adapt
        from edgecount.detection.onnx_file import read_whole

        graph = read_whole(path)
        content = (graph if is_ours else adapt(graph, path, layout)).SerializeToString()
        metadata = _metadata(content, path)
    return Model(str(model), path, read_info(metadata, path), content)


def _metadata(content: bytes, path: Path) -> dict[str, str]:
    def fields(message: bytes) -> Any:
        return UnknownFieldSet(Empty.FromString(message))

    try:
        entries = [fields(entry.data) for entry in fields(content) if entry.field_number == METADATA_FIELD]
        return {entry[0].data.decode(): entry[1].data.decode() for entry in entries if len(entry) == 2}
    except (DecodeError, TypeError, AttributeError, UnicodeDecodeError):
        raise not_a_model(path) from None
