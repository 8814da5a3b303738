"""The settings of a fit that affect its result, other than the seed."""

from dataclasses import dataclass

from ccttools.utils.errors import ModelError, require_choice, require_integer, require_probability


@dataclass(frozen=True)
class Options:
    method: str = "nuts"
    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    target_accept: float | None = None
    family: str | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("nuts", "advi"))
        for name, minimum in {"draws": 4, "tune": 10, "chains": 1}.items():
            if getattr(self, name) is not None:
                require_integer(name, getattr(self, name), minimum)
        if self.target_accept is not None:
            require_probability("target_accept", self.target_accept)
        if self.family is not None and self.method != "advi":
            raise ModelError("family= chooses the approximation of method='advi'.")
