"""The metadata of a fit: its settings, convergence and notes."""

from dataclasses import dataclass
from typing import Any

from ccttools.inference.convergence import Convergence
from ccttools.utils.formatting import format_count


class ConvergenceWarning(UserWarning):
    """Warns that results come from a fit that has not converged.

    It is issued when such a fit ends, and by its tables and predictions.

    Examples
    --------
    >>> warnings.simplefilter("error", cct.ConvergenceWarning)
    """


@dataclass(frozen=True)
class Record:
    """The JSON-serializable metadata of a fit.

    `choices` are the decisions made from the data. `internal` variables are kept for predictions and omitted from
    tables. `settings` are the sampler's. `notes` are messages for the user.
    """

    method: str
    seed: int
    settings: dict[str, Any]
    convergence: Convergence | None
    choices: dict[str, Any]
    internal: list[str]
    notes: list[str]
    description: str
    versions: dict[str, str]
    seconds: float

    @property
    def converged(self) -> bool:
        return self.convergence is not None and not self.convergence.problems

    @property
    def failed_to_converge(self) -> bool:
        """Whether NUTS or ADVI missed its stopping criteria. Unlike `not converged`, it can be False for ADVI."""
        return not (self.settings["settled"] if self.convergence is None else self.converged)

    @property
    def caveat(self) -> str | None:
        """The text of the tables' `caveat` column, or None if the draws are a converged NUTS sample."""
        caveats = {"approximate (ADVI)": self.convergence is None, "not converged": self.failed_to_converge}
        return ", ".join(text for text, applies in caveats.items() if applies) or None

    @property
    def verdict(self) -> str:
        """A summary of the convergence status, for the user."""
        if self.convergence is None:
            stop = " The optimiser has NOT CONVERGED." if self.failed_to_converge else ""
            return (
                f"Approximate: fitted by ADVI ({self.settings['family']}), whose intervals tend to be too narrow.{stop}"
            )
        return describe_convergence(self.convergence, self.settings)


def describe_convergence(convergence: Convergence, settings: dict[str, Any]) -> str:
    restart = ""
    if count := convergence.discarded_divergences:
        restart = (
            f" Sampling restarted at target_accept {settings['target_accept']}, "
            f"after {format_count(count, 'divergence')} in discarded draws."
        )
    if problems := convergence.problems:
        return f"NOT CONVERGED ({'; '.join(problems)}). Do not rely on these numbers.{restart}"
    rhat, ess = convergence.max_rhat, int(convergence.min_ess)
    return f"Converged: no divergences, largest R-hat {rhat:.3f}, smallest ESS {ess}.{restart}"
