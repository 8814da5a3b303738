"""The result types of all checks."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from ccttools.utils.errors import suggest_nearest_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Status = Literal["pass", "warn", "fail", "skipped"]
WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "pass", "skipped")
ROWS_SHOWN = 20


def select_worst_status(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=WORST_FIRST.index, default="skipped")


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult:
    """The result of one check.

    Attributes
    ----------
    name : str
        The check's name, such as "halo".
    status : {"pass", "warn", "fail", "skipped"}
        The outcome. A check that does not apply is "skipped".
    message : str
        The finding and any recommendation, or the reason for skipping.
    table : pandas.DataFrame
        The statistics behind the status. Long tables are sorted with the most severe rows first.
    draw : callable or None
        The function that `plot` calls with a matplotlib Axes.

    Examples
    --------
    >>> result = fit.check()["halo"]
    >>> result.table.head()
    """

    name: str
    status: Status
    message: str
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    draw: "Callable[[Axes], None] | None" = None

    def plot(self) -> "Figure":
        """Plot the check's statistics, or the reason why it was skipped.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure that pyplot does not track.

        Examples
        --------
        >>> fit.check()["halo"].plot().savefig("halo.png")
        """
        from matplotlib import rc_context

        from ccttools.utils.notebook import NotebookFigure

        with rc_context({"text.parse_math": False, "text.usetex": False}):
            figure = NotebookFigure(figsize=(7, 3.6), layout="constrained")
            axes = figure.subplots()
            axes.set_title(f"{self.name.replace('_', ' ').capitalize()}: {self.status}", loc="left")
            axes.spines[["top", "right"]].set_visible(False)
            if self.draw is None:
                figure.set_figheight(1.4)
                axes.set_axis_off()
                axes.text(0, 0.5, textwrap.fill(self.message, 85), va="center")
            else:
                self.draw(axes)
        return figure

    def __repr__(self) -> str:
        table = "" if self.table.empty else "\n" + self._truncate_table().to_string(index=False)
        return f"{self.name}: {self.status}\n{textwrap.fill(self.message, 100)}{table}"

    def _repr_html_(self) -> str:
        table = "" if self.table.empty else self._truncate_table().to_html(index=False, escape=True)
        return f"<div><p><b>{escape(self.name)}: {self.status}.</b> {escape(self.message)}</p>{table}</div>"

    def _truncate_table(self) -> pd.DataFrame:
        return self.table.head(ROWS_SHOWN).round(3)


class Checks(Sequence[CheckResult]):
    """A sequence of `CheckResult`, indexed by position, slice or name.

    Parameters
    ----------
    results : iterable of CheckResult
        The results, in order.

    Examples
    --------
    >>> checks = fit.check()
    >>> print(checks)  # the worst status first
    >>> checks["halo"].status
    """

    def __init__(self, results: Iterable[CheckResult]) -> None:
        self._results = tuple(results)

    @property
    def status(self) -> Status:
        """The worst status of any result."""
        return select_worst_status(result.status for result in self)

    def __len__(self) -> int:
        return len(self._results)

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, slice):
            return Checks(self._results[key])
        if not isinstance(key, str):
            return self._results[key]
        names = [result.name for result in self]
        if key not in names:
            raise KeyError(
                f"There is no check {key!r}.{suggest_nearest_name(key, names)} The checks: {', '.join(names)}."
            )
        return self._results[names.index(key)]

    def __contains__(self, key: object) -> bool:
        return any(key is result or key == result.name for result in self)

    def to_frame(self) -> pd.DataFrame:
        """Convert the results to a table.

        Returns
        -------
        pandas.DataFrame
            One row per check, with the columns `name`, `status` and `message`.

        Examples
        --------
        >>> fit.check().to_frame().query("status == 'fail'")
        """
        rows = [(result.name, result.status, result.message) for result in self]
        return pd.DataFrame(rows, columns=["name", "status", "message"])

    def __repr__(self) -> str:
        lines = [
            textwrap.fill(f"{result.status:8}{result.name}: {result.message}", 100, subsequent_indent=" " * 8)
            for result in self._sort_by_status()
        ]
        return "\n".join([self._format_status_counts(), *lines])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td><b>{result.status}</b></td><td>{escape(result.name)}</td>"
            f'<td style="text-align: left">{escape(result.message)}</td></tr>'
            for result in self._sort_by_status()
        )
        return f"<div><p>{self._format_status_counts()}</p><table>{rows}</table></div>"

    def _sort_by_status(self) -> list[CheckResult]:
        return sorted(self, key=lambda result: WORST_FIRST.index(result.status))

    def _format_status_counts(self) -> str:
        counts = Counter(result.status for result in self._sort_by_status())
        return "Checks: " + ", ".join(f"{count} {status}" for status, count in counts.items())
