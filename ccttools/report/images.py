"""Figures embedded in the page as data URLs."""

import io
from base64 import b64encode
from dataclasses import dataclass
from typing import ClassVar

import matplotlib as mpl
from matplotlib.figure import Figure

MAX_SVG_BYTES, PNG_DPI, CSS_DPI = 150_000, 130, 96


@dataclass(frozen=True)
class Image:
    kind: ClassVar[str] = "image"
    source: str
    width: int
    description: str

    @classmethod
    def from_figure(cls, figure: Figure, description: str) -> "Image":
        """Encode `figure` as SVG, whose text the browser renders in any script.

        An SVG over MAX_SVG_BYTES is replaced by a PNG if that is smaller.
        """
        width = round(figure.get_figwidth() * CSS_DPI)
        svg, png = io.BytesIO(), io.BytesIO()
        with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ccttools"}):
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            if svg.tell() > MAX_SVG_BYTES:
                figure.savefig(png, format="png", dpi=PNG_DPI)
        kind, content = ("png", png) if 0 < png.tell() < svg.tell() else ("svg+xml", svg)
        return cls(f"data:image/{kind};base64,{b64encode(content.getvalue()).decode()}", width, description)
