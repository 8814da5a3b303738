"""Output directories for the manual's figures and for the checkpoints of the validation studies."""

import os
from pathlib import Path

from matplotlib.figure import Figure

BLUE, ORANGE = "#0072B2", "#D55E00"


def create_panels(rows, columns, width, height):
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_figure(figure, name):
    """Save `figure` only if CCTTOOLS_FIGURES names a directory, so that a default run does not modify the docs."""
    if directory := os.environ.get("CCTTOOLS_FIGURES"):
        Path(directory).mkdir(parents=True, exist_ok=True)
        figure.savefig(Path(directory) / f"{name}.png", dpi=80)


def get_checkpoint_directory(study):
    """Return the checkpoint directory of `study` under CCTTOOLS_STUDIES, or None if that is unset."""
    directory = os.environ.get("CCTTOOLS_STUDIES")
    return Path(directory) / study if directory else None
