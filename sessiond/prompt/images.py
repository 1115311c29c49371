"""Fits an image to a model's limits on pixels and bytes. The only module that knows Pillow.

The same image and limits always give the same bytes, so a provider's cache holds. All of it
blocks, so use it in a worker thread.
"""

import math
import threading
from contextlib import closing, nullcontext, suppress
from io import BytesIO
from typing import Any, NamedTuple

from PIL import GifImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from sessiond.core.attachments import Attachment

MAX_PIXELS = 64_000_000
"""The most that are decoded. A file of a few kilobytes can claim billions."""

# Not `Image.open`, whose own check on the size is a warning and a setting of the whole process.
_READERS: dict[str, Any] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
}
_MAX_SIDE = 16_000
"""Of an image that is written anew. Encoders have limits of their own."""
_MIN_SIDE = 16
_AIM_BYTES = 750_000
"""Quality is given up to get under this, so that a request has room for a few dozen images."""
_JPEG_QUALITIES = (88, 70)
_LARGE_PIXELS = 8_000_000
_one_large_image = threading.Lock()
"""Held while a large image is decoded, which takes eight bytes a pixel however small its file."""


class BrokenImage(Exception):
    """The image cannot be decoded."""


class ImageTooLarge(Exception):
    """The image has too many pixels to decode, or cannot be made small enough."""


class Fitted(NamedTuple):
    """An image that is within a model's limits."""

    image: Attachment
    lost_frames: bool = False
    """Whether it is only the first frame of an animation."""


def fit(given: Attachment, max_px: int | None, max_bytes: int) -> Fitted:
    """Return the image itself if it is sound and within the limits, or else a smaller copy."""
    try:
        with (
            closing(_READERS[given.media_type](BytesIO(given.data))) as opened,
            _one_large_image if opened.width * opened.height > _LARGE_PIXELS else nullcontext(),
        ):
            return _fit(given, opened, max_px or max(opened.size), max_bytes)
    except (ImageTooLarge, Image.DecompressionBombError, MemoryError):
        raise ImageTooLarge from None
    except Exception:  # Pillow's decoders raise many kinds.
        raise BrokenImage from None


def _fit(given: Attachment, opened: Image.Image, max_px: int, max_bytes: int) -> Fitted:
    if max(opened.size) <= max_px and len(given.data) <= max_bytes:
        _decode(opened, _MIN_SIDE)
        return Fitted(given)
    side = min(max(opened.size), max_px, _MAX_SIDE)
    lost_frames = bool(getattr(opened, "is_animated", False))
    _decode(opened, side)
    with suppress(Exception):  # Damaged EXIF data does not spoil the picture.
        ImageOps.exif_transpose(opened, in_place=True)
    picture = _in_8_bits(opened)
    opened.close()  # Which frees its pixels.
    while True:
        media_type, data = _encode(_scaled(picture, side), given.media_type, max_bytes)
        if len(data) <= max_bytes:
            return Fitted(Attachment(media_type, data, given.name), lost_frames)
        side = int(side * 0.9 * math.sqrt(max_bytes / len(data)))
        if side < _MIN_SIDE:
            raise ImageTooLarge


def _decode(image: Image.Image, side: int) -> None:
    """Decode the first frame. A JPEG is decoded no larger than it must be to give `side` pixels."""
    pixels = image.width * image.height
    image.draft(None, _size(image, side))
    if not image.info.get("progressive"):  # Which takes memory for its full size, at any scale.
        pixels = image.width * image.height
    if pixels > MAX_PIXELS:
        raise ImageTooLarge
    image.load()


def _in_8_bits(image: Image.Image) -> Image.Image:
    """Copy an image as grey or RGB, with alpha only if it uses any, and with no metadata."""
    if image.mode.startswith("I"):  # Converting would clip all but the darkest greys to white.
        wide, levels = image.convert("I"), range(2**16)
        plain = wide.point([level >> 8 for level in levels], "L")
        if (clear := image.info.get("transparency")) is not None:
            plain.putalpha(wide.point([0 if level == clear else 255 for level in levels], "L"))
    elif image.has_transparency_data:
        plain = image.convert("RGBA")
        if plain.getchannel("A").getextrema() == (255, 255):
            plain = plain.convert("RGB")
    else:
        plain = image.convert("L" if image.mode in ("1", "L") else "RGB")
    plain.info = {}
    return plain


def _size(image: Image.Image, side: int) -> tuple[int, int]:
    ratio = min(1, side / max(image.size))
    return max(1, round(image.width * ratio)), max(1, round(image.height * ratio))


def _scaled(image: Image.Image, side: int) -> Image.Image:
    return image.resize(_size(image, side), Image.Resampling.LANCZOS, reducing_gap=3.0)


def _encode(image: Image.Image, source_type: str, max_bytes: int) -> tuple[str, bytes]:
    """Write an image as PNG if it is transparent or a drawing, and otherwise as JPEG."""
    if image.has_transparency_data:
        return "image/png", _saved(image, "PNG")
    aim = min(max_bytes, _AIM_BYTES)
    if source_type != "image/jpeg":
        data = _saved(image, "PNG")
        if len(data) <= aim:
            return "image/png", data
    for quality in _JPEG_QUALITIES:
        data = _saved(image, "JPEG", quality=quality)
        if len(data) <= aim:
            break
    return "image/jpeg", data


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
