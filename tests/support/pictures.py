"""Made-up images, as bytes and as content parts."""

import base64
import random
import struct
import zlib
from io import BytesIO

from PIL import Image


def saved(image, kind="PNG", **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def opened(data):
    return Image.open(BytesIO(data))


def noise(size, mode="RGB"):
    """An image that does not compress."""
    return Image.frombytes(mode, size, random.Random(0).randbytes(size[0] * size[1] * len(mode)))


def claiming(width, height):
    """A small PNG whose header says that it has this size."""
    data = saved(Image.new("1", (8, 8)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def damaged():
    """A PNG that begins and ends as it should."""
    data = saved(noise((40, 40)))
    return data[:41] + bytes(200) + data[241:]


def image_part(data):
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def file_part(name, data):
    file = {"filename": name, "file_data": base64.b64encode(data).decode()}
    return {"type": "file", "file": file}


def photo_part(size, seed=0):
    """A small JPEG, padded to `size` bytes as a camera pads one with its own data."""
    data = saved(noise((64, 64)), "JPEG")
    return image_part(data + random.Random(seed).randbytes(size - len(data) - 2) + data[-2:])
