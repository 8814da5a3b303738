"""Figure creation, with the common style, plain-text labels and the fit's caveat."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text

from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.notebook import NotebookFigure

BLUE, ORANGE, GREY, RED = "#1f5f99", "#d9731a", "#8a939b", "#b3261e"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
    "legend.frameon": False,
    "legend.markerscale": 1.4,
    "text.usetex": False,
    "text.parse_math": False,
}


@contextmanager
def create_figure(title: str, size: tuple[float, float], caveat: str | None) -> Iterator[Figure]:
    with mpl.rc_context(STYLE):
        figure = NotebookFigure(figsize=size, layout="constrained")
        heading = figure.suptitle(title + "\n" * bool(caveat), x=0.01, ha="left", fontsize=11, weight="bold")
        if caveat:
            below_title: dict[str, Any] = {"xycoords": heading, "va": "bottom", "color": RED}
            figure.add_artist(Annotation(f"Caution: {caveat}", (0, 0), **below_title))
        yield figure
        # Labels with two dollar signs must not be parsed as mathtext.
        for text in figure.findobj(Text):
            text.set_parse_math(False)


def get_caveat(fit: PosteriorTables, table: pd.DataFrame) -> str | None:
    """Return the caveat of `table`, which may extend the fit's, or else that of `fit.record`."""
    return table["caveat"].iloc[0] if "caveat" in table else fit.record.caveat


def add_legend_below(figure: Figure) -> None:
    """Add a legend below the panels, with one entry per distinct label."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), list(entries), loc="outside lower center", ncols=len(entries))
