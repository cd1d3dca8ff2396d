"""Reading and writing still photos."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps
from PIL.ImageFile import ImageFile

from edgecount.detection.processing import PAD_GREY
from edgecount.errors import EdgecountError
from edgecount.types import Image, Size

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP"]
MAX_PIXELS = 250_000_000
REDUCED = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    1: cv2.IMREAD_COLOR,
}

# Pillow refuses twice its own limit, which falls short of a 200-megapixel phone photo, and warns from half of that.
PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS and max(PIL.Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)


def photo_size(path: str | Path) -> Size:
    """Of the upright photo, from its header."""
    with _opened(path) as photo:
        return _upright_size(photo)


def read_photo(path: str | Path) -> Image:
    """The photo as 8-bit BGR, turned upright by its EXIF tag."""
    return read_reduced(path, MAX_PIXELS)[0]


def read_reduced(path: str | Path, longest_side: int) -> tuple[Image, Size]:
    """The photo and its full size. A JPEG comes as small as it can while keeping this side, which is far quicker."""
    with _opened(path) as photo:
        shorter, longer = sorted(photo.size)
        if photo.format in ("JPEG", "MPO") and photo.mode != "CMYK":
            image = _decode(path, next(flag for n, flag in REDUCED.items() if n == 1 or longer >= n * longest_side))
        elif photo.format in ("PNG", "TIFF") and any(";16" in str(tile[3]) for tile in photo.tile):
            image = to_8_bits(_decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH))
        else:
            upright = ImageOps.exif_transpose(photo)
            if upright.has_transparency_data:  # what a transparent pixel holds is not in the picture
                ground = PIL.Image.new("RGBA", upright.size, (PAD_GREY,) * 3)
                upright = PIL.Image.alpha_composite(ground, upright.convert("RGBA"))
            image = cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)
    return image, Size(longer, shorter) if image.shape[1] >= image.shape[0] else Size(shorter, longer)


def write_photo(path: Path, image: Image) -> None:
    """In the format that its suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


@contextmanager
def _opened(path: str | Path) -> Iterator[ImageFile]:
    """Only its header is read, so an absurd size costs nothing to refuse."""
    too_large = EdgecountError(f"{path} has over {MAX_PIXELS:,} pixels. Cut it into smaller photos.")
    with Path(path).open("rb") as file:
        formats = FORMATS
        if file.read(12)[4:8] == b"ftyp":  # whatever its name says
            from pi_heif import register_heif_opener

            register_heif_opener()
            formats = ["HEIF"]
        try:
            with PIL.Image.open(file, formats=formats) as photo:
                if photo.width * photo.height > MAX_PIXELS:
                    raise too_large
                yield photo
        except PIL.Image.DecompressionBombError:
            raise too_large from None
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, cv2.error):
            raise EdgecountError(
                f"{path} is not a readable photo. Give a whole JPEG, PNG, HEIC, TIFF or WebP file."
            ) from None


def _upright_size(photo: PIL.Image.Image) -> Size:
    """Pillow turns a TIFF's size itself, and would decode a whole PNG to look for a tag that is seldom there."""
    tagged = photo.format != "TIFF" and "exif" in photo.info
    return Size(*photo.size[:: -1 if tagged and photo.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else 1])


def _decode(path: str | Path, flags: int) -> Image:
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise ValueError
    return image


def to_8_bits(image: Image) -> Image:
    """A camera's 10, 12 or 14 bits are often stored unscaled in 16."""
    bits = max(8, int(image.max()).bit_length())
    return cv2.convertScaleAbs(image, alpha=255 / (2 ** (bits + bits % 2) - 1))
