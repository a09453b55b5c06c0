"""Tones, which are classes of the style sheet, and pictures made of their shades."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from rnmf.core.arrays import Floats, Integers

INK, MUTED, SOFT, ALERT, ACCENT, GOOD = "ink", "muted", "soft", "alarm", "accent", "best"
"""The style sheet gives these a colour for light screens and one for dark."""
COMPONENT_COLORS = (
    *("#2f78c8", "#e07b1a", "#1f9a74", "#d0476f", "#8466cc"),
    *("#b09014", "#1c9fba", "#a5653f", "#6f9f2b", "#bd58a5"),
)
TYPE_COLORS = (
    *("#4f6fae", "#eba944", "#62b596", "#bd4f5f"),
    *("#a08fd6", "#86c5e6", "#8f6f48", "#c3cc54"),
)
COLORS = {
    **{f"c{at}": color for at, color in enumerate(COMPONENT_COLORS)},
    **{f"t{at}": color for at, color in enumerate(TYPE_COLORS)},
}
GREY = "#8d97a3"
SHADES = 12

Paint = tuple[str, float]
"""A tone and its opacity. Shades are see-through, so that they suit any background."""


def tone_rules() -> str:
    return "".join(f".{tone} {{ color: {color}; }}\n" for tone, color in COLORS.items())


def component_tone(component: int) -> str:
    return f"c{component % len(COMPONENT_COLORS)}"


def type_tone(position: int) -> str:
    return f"t{position % len(TYPE_COLORS)}"


def shades_of(tone: str) -> list[Paint]:
    return [(tone, round(opacity, 2)) for opacity in np.linspace(0.05, 1, SHADES).tolist()]


def to_shades(shares: Floats) -> Integers:
    """Give positions in `shades_of` for values from 0 to 1, and -1 for NaN."""
    steps = np.rint(np.clip(shares, 0, 1) * (SHADES - 1))
    return np.asarray(np.nan_to_num(steps, nan=-1), dtype=np.int64)


def picture(pixels: Integers, paints: Sequence[Paint]) -> str:
    """Give a PNG as a data address. Each pixel is a position in `paints`, or -1 for none."""
    image, file = Image.fromarray((pixels + 1).astype(np.uint8)), io.BytesIO()
    palette = [
        (*ImageColor.getrgb(COLORS.get(tone, GREY)), round(255 * opacity))
        for tone, opacity in [(SOFT, 0), *paints]
    ]
    image.putpalette([channel for color in palette for channel in color], "RGBA")
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
