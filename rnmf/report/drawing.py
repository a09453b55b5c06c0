"""Matplotlib figures as inline SVG that needs no script and no inline style."""

import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex, to_rgb
from matplotlib.figure import Figure

INK, MUTED, FAINT, RULE, ALERT = "#1c2530", "#5d6875", "#eef1f4", "#c9d0d8", "#c2362f"
PALETTE = (
    *("#2a6fbb", "#e07b1a", "#1f9470", "#c8456c", "#7a5bc0"),
    *("#a88a12", "#1c9bb5", "#9a5b3c", "#6b9a2a", "#b8529f"),
)
STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rnmf",
    # The reader's browser draws the text. These only measure it, and the last has every glyph.
    "font.family": ["DejaVu Sans", "Last Resort High-Efficiency"],
    "font.size": 11,
    "text.color": MUTED,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
    "grid.color": FAINT,
    "grid.linewidth": 1,
    "legend.frameon": False,
    "image.interpolation": "none",
}
UNITS_PER_INCH = 72
_LEFT_TO_THE_PAGE = ("font-family", "white-space")
_turn = threading.RLock()


@contextmanager
def house_style() -> Iterator[None]:
    """Matplotlib's settings belong to the whole process, so reports take turns to draw."""
    with _turn, matplotlib.style.context(["default", STYLE]):
        yield


def canvas(
    width: float, height: float, left: float = 48, bottom: float = 24, top: float = 8
) -> tuple[Figure, Axes]:
    """Give a figure with one plot. Margins are given, since fitting them doubles the time."""
    figure = blank(width, height)
    return figure, place(figure, left, bottom, width - left - 22, height - bottom - top)


def blank(width: float, height: float) -> Figure:
    return Figure((width / UNITS_PER_INCH, height / UNITS_PER_INCH), UNITS_PER_INCH)


def place(figure: Figure, x: float, y: float, width: float, height: float) -> Axes:
    across, up = figure.bbox.size
    return figure.add_axes((x / across, y / up, width / across, height / up))


def color_of(component: int) -> str:
    return PALETTE[component % len(PALETTE)]


def shades(color: str) -> Colormap:
    """Run from nearly white through `color` to a darker one. Blanks stay clear."""
    full = np.array(to_rgb(color))
    stops = [(0, to_hex(tuple(0.95 + 0.05 * full))), (0.7, color), (1, to_hex(tuple(0.5 * full)))]
    return LinearSegmentedColormap.from_list("", stops)


def fitted(label: str, length: int) -> str:
    """Fit a label to its room, on one line and with nothing that XML forbids.

    Its end is kept, since that is often all that tells two long names apart.
    """
    if len(label) > length:
        label = (
            f"{label[: length - 1 - length // 4]}\N{HORIZONTAL ELLIPSIS}{label[-(length // 4) :]}"
        )
    return "".join(each if each.isprintable() else " " for each in label)


def svg(figure: Figure, description: str, tips: Sequence[str] = (), pixels: float = 1) -> Markup:
    """Give a figure's markup. A shape whose URL is "3" shows `tips[3]` under the pointer.

    What is rasterised gets `pixels` for each of the figure's units.
    """
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", dpi=pixels * UNITS_PER_INCH, transparent=True)
    root = ElementTree.fromstring(drawn.getvalue())
    for element in list(root.iter()):
        _adapt(element, tips)
    del root.attrib["width"], root.attrib["height"]
    root.attrib.update({"class": "chart", "role": "img", "aria-label": description})
    return Markup(ElementTree.tostring(root, "unicode"))


def _adapt(element: ElementTree.Element, tips: Sequence[str]) -> None:
    """Make an element fit for HTML: no namespaces, styles as attributes and links as tips."""
    element.tag, element.tail = _local(element.tag), None
    element[:] = [child for child in element if _local(child.tag) not in ("style", "metadata")]
    given = {_local(name): value for name, value in element.attrib.items()}
    rules = (rule.partition(":") for rule in given.pop("style", "").split(";"))
    styles = {name.strip(): value.strip() for name, _, value in rules if value}
    element.attrib = given | {k: v for k, v in styles.items() if k not in _LEFT_TO_THE_PAGE}
    if element.tag == "g":
        element.attrib.pop("id", None)
    if element.tag == "path":
        element.set("d", " ".join(_rounded(word) for word in element.get("d", "").split()))
    if element.tag == "a":
        tip = ElementTree.Element("title")
        tip.text = tips[int(given["href"])]
        element.tag, element.attrib = "g", {"class": "spot"}
        element.insert(0, tip)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _rounded(word: str) -> str:
    return word if word.isalpha() else f"{round(float(word), 2):g}"
