"""A program that draws the SVG on its standard input as a PNG, with a longer side of SIDE pixels.

Usage: svg_to_png.py SIDE
"""

import re
import resource
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

_MAX_MEMORY = 2 * 1024**3  # bytes
_FONT = "DejaVu Sans"  # which comes with matplotlib, so a machine needs none of its own
# A part of the same file, or an image inside it. Another SVG could link to a file in its turn.
_OWN_LINK = re.compile(r"#.*|data:image/(png|jpeg|gif);base64,[\sA-Za-z0-9+/=]*")


def _without_links(content: bytes) -> str:
    """Take out whatever would show another file of this machine, which may be held out."""
    root = ElementTree.fromstring(content)
    for element in root.iter():
        for name, value in list(element.attrib.items()):
            if not name.endswith("href"):
                continue
            # To an image, "#name" is a path too.
            is_path = element.tag.lower().endswith("image") and value.startswith("#")
            if is_path or not _OWN_LINK.fullmatch(value):
                del element.attrib[name]
    return ElementTree.tostring(root, encoding="unicode")


def main() -> None:
    import resvg_py

    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    side = int(sys.argv[1])
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    font = Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    image = resvg_py.svg_to_bytes(
        svg_string=_without_links(sys.stdin.buffer.read()),
        width=side,
        height=side,
        dpi=96,
        skip_system_fonts=True,
        font_files=[str(font)],
        font_family=_FONT,
        serif_family=_FONT,
        sans_serif_family=_FONT,
        monospace_family=_FONT,
    )
    sys.stdout.buffer.write(bytes(image))


if __name__ == "__main__":
    main()
