"""The published models' resizing, pixel for pixel. Their graphs do the normalising."""

import numpy as np
from PIL import Image
from pydantic import BaseModel, PositiveInt

from signqa.backends.graph import Array


class Stretch(BaseModel):
    """One size, whatever the photo's shape."""

    width: PositiveInt
    height: PositiveInt

    def of(self, width: int, height: int) -> tuple[int, int]:
        return self.width, self.height


class Fit(BaseModel):
    """The photo's own shape, as large as both limits allow."""

    short_side: PositiveInt
    long_side: PositiveInt
    round_first: bool = False  # as VinVL does: the long side follows from the rounded short one

    def of(self, width: int, height: int) -> tuple[int, int]:
        short, long = sorted((width, height))
        # The order of operations is DETR's: another would round some sizes differently.
        too_long = long / short * self.short_side > self.long_side
        exact = self.long_side * short / long if too_long else self.short_side
        if self.round_first:
            exact = round(exact) or exact
        if round(exact) == short:
            return width, height
        short, long = max(round(exact), 1), int(exact * long / short)
        return (short, long) if width < height else (long, short)


class Resizing(BaseModel):
    size: Stretch | Fit
    filter: Image.Resampling = Image.Resampling.BILINEAR

    def apply(self, image: Array) -> Array:
        # OpenCV is faster, but its filters are not the ones that the models were trained with.
        photo = Image.fromarray(image)
        return np.asarray(photo.resize(self.size.of(*photo.size), self.filter))
