"""The decisions that a fit makes from its data, which graphs for other rows replay."""

from typing import Any

from ccttools.utils.errors import ModelError


class ChoiceStore(dict[str, Any]):
    """JSON values by key. A key is written once, because graphs that were built with its value would be stale."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self and self[key] != value:
            raise ModelError(f"The choice {key!r} is {self[key]!r} already, so it cannot become {value!r}.")
        super().__setitem__(key, value)

    def revise_estimate(self, key: str, value: Any) -> None:
        """Replace a value that is estimated from the draws, and therefore changes while they accumulate."""
        super().__setitem__(key, value)
