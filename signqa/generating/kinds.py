"""Names that the commands need before they load anything."""

from typing import Literal

Kind = Literal["text", "latr", "prestu", "sal", "blip2"]
VIT5 = "VietAI/vit5-base"
