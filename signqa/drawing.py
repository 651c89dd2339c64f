"""Draws the boxes of evidence on a photo."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image, ImageDraw

from featurestore.codec import is_image_id
from featurestore.records import Box
from signqa import images, photos
from signqa.errors import SignqaError

COLOUR = (0, 255, 0)
_SUFFIXES = (".png", ".jpg", ".jpeg")


def check_drawing(photo: str, output: Path) -> None:
    """Refuses what `draw_boxes` cannot or must not do, before any work is spent on the photo."""
    if is_image_id(photo):
        raise SignqaError("cannot draw on a stored id: the store keeps no pixels, so give the file")
    if output.exists() and Path(photo).exists() and output.samefile(photo):
        raise SignqaError(f"cannot draw to {output}: that would overwrite the photo")
    if output.suffix.lower() not in _SUFFIXES:
        raise SignqaError(f"cannot draw to {output}: the name must end in .png or .jpg")
    if not output.parent.is_dir():
        raise SignqaError(f"cannot draw to {output}: {output.parent} is not a folder")


def draw_boxes(photo: str, boxes: Iterable[Box], output: Path) -> None:
    """Saves the upright, full-size photo with each box outlined."""
    image = Image.fromarray(images.decode(photos.load(photo)))
    pen, width = ImageDraw.Draw(image), max(2, max(image.size) // 300)
    for box in boxes:
        # Going past the first corner rounds it like the others.
        outline = [*box, *box[:2]]
        # The dark rim shows on signs of any colour.
        pen.line(outline, "black", 2 * width, joint="curve")
        pen.line(outline, COLOUR, width, joint="curve")
    image.save(output)
