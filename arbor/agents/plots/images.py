"""Turns a candidate's picture into a small image that every provider takes."""

import io
import subprocess
import sys
import warnings
from pathlib import Path

from arbor.agents.llm.pictures import MAX_BYTES, MAX_SIDE
from arbor.curves import Picture

_FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]  # Pillow knows others, and runs a program for some
_MAX_PIXELS = 40_000_000
_MIN_SIDE = 256  # a model sees little of a smaller one, such as a digit of 28 pixels
_JPEG_QUALITIES = (85, 50, 20)
_SVG_SECONDS = 20
_SVG_PROGRAM = Path(__file__).with_name("svg_to_png.py")


class Unreadable(Exception):
    """A picture can't be shown. The message says why."""


def for_a_model(picture: Picture) -> bytes:
    """Return the picture encoded anew, as a PNG or, if that is too large, as a JPEG."""
    from PIL import Image

    content = picture.content
    if picture.media_type == "image/svg+xml":
        content = _draw_svg(content)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
                if opened.width * opened.height > _MAX_PIXELS:
                    raise Unreadable(f"it has over {_MAX_PIXELS:,} pixels")
                is_deep = opened.mode.startswith("I")  # 16 bits of grey, which would be cut off
                source = opened.point(lambda value: value / 256) if is_deep else opened
                image = source.convert("RGBA")
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise Unreadable("it is damaged or too large") from None

    factor = _MIN_SIDE // max(image.size)
    if factor > 1:
        image = image.resize(
            (image.width * factor, image.height * factor), Image.Resampling.NEAREST
        )
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    for quality in _JPEG_QUALITIES:
        if encoded.tell() > MAX_BYTES:
            encoded = io.BytesIO()
            image.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()


def _draw_svg(content: bytes) -> bytes:
    """Draw it in a process of its own, since a small SVG can take any time."""
    command = [sys.executable, "-P", str(_SVG_PROGRAM), str(MAX_SIDE)]
    try:
        return subprocess.run(
            command, input=content, capture_output=True, timeout=_SVG_SECONDS, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        raise Unreadable(f"it takes over {_SVG_SECONDS} s to draw") from None
    except subprocess.CalledProcessError:
        raise Unreadable("it is no SVG that can be drawn") from None
