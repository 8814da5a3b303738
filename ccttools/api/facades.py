"""`Model` and `Fit`, whose methods delegate to the lower packages. They refer to each other, so they share a module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from ccttools.api.anchoring import apply_anchors
from ccttools.api.judging import apply_judges, keep_used_columns
from ccttools.checks import Checks, add_arviz_groups, check_fit, check_priors
from ccttools.components.responses.ordinal import Ordinal
from ccttools.data import Ratings
from ccttools.embedding.building import build_into, build_pymc_model
from ccttools.graph.component import Component, RaterEffect, Thresholds
from ccttools.graph.response import Response
from ccttools.graph.specification import ModelSpecification
from ccttools.inference.options import Options
from ccttools.posterior.draws import get_full_group
from ccttools.posterior.fitting import fit_model
from ccttools.posterior.posterior import Posterior
from ccttools.posterior.reidentify import reidentify_posterior
from ccttools.simulation.simulation import Simulation, simulate_from_model
from ccttools.storage import netcdf
from ccttools.tables.accessors import PosteriorTables
from ccttools.utils.errors import ModelError
from ccttools.utils.formatting import PreformattedRepr

if TYPE_CHECKING:  # plots and reports load on first use, because Matplotlib is slow to import
    from ccttools.plots import Plots


@dataclass(frozen=True, repr=False)
class Model(ModelSpecification):
    """An immutable model specification, with a component or a list of them in each slot.

    Print it to see its equations, priors and constraints. `replace` returns a modified copy.

    Parameters
    ----------
    truth : Truth
        The latent truths, such as `Factors` or `Independent`.
    thresholds : Thresholds, optional
        The category thresholds, which an ordinal response requires.
    raters : sequence of RaterEffect, default ()
        The rater effects, such as `Shift` and `Halo`.
    difficulty : Component, optional
        The noise multiplier per item or cell; see `Difficulty`.
    response : Response, default Ordinal()
        The distribution of the ratings.
    priors : mapping of str to Prior or float, optional
        Overrides priors by name. A number fixes the parameter.
    notes : sequence of str, optional
        How the model was selected. Its fits include these in `Fit.notes`.
    terms : sequence of Component, default ()
        Further terms, such as `RandomEffect` and `FixedEffect`. Keyword only.
    outcomes : sequence of Outcome, default ()
        Columns of subjects that are regressed on the scores. Keyword-only.

    Examples
    --------
    >>> model = cct.Model(cct.Factors("construct"), cct.ItemThresholds(), [cct.Shift(), cct.Halo()])
    >>> fit = model.fit(ratings, seed=1)
    """

    thresholds: Thresholds | None = None
    raters: Sequence[RaterEffect] = ()
    difficulty: Component | None = None
    response: Response = field(default_factory=Ordinal)

    def fit(
        self,
        ratings: Ratings,
        *,
        anchors: "Fit | pd.DataFrame | None" = None,
        method: str = "nuts",
        seed: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        target_accept: float | None = None,
        family: str | None = None,
        progress: bool = True,
    ) -> "Fit":
        """Fit the model to `ratings` by NUTS or ADVI.

        Parameters
        ----------
        ratings : Ratings
            The ratings to model.
        anchors : Fit or DataFrame, optional
            An earlier fit of this model, on whose scale the scores are then estimated. Shared items, raters and
            thresholds carry its joint posterior, and the cohort's mean and SD are free. A table in the layout of
            `Fit.items` and `Fit.raters` fixes its values instead.
        method : {"nuts", "advi"}, default "nuts"
            NUTS samples the posterior. ADVI approximates it, with intervals that tend to be too narrow.
        seed : int, optional
            Random seed. By default one is generated, and stored in ``fit.record.seed``.
        draws : int, optional
            Draws per chain. By default NUTS samples until it converges or reaches its limit.
        tune : int, optional
            Warmup draws per chain, 100 by default.
        chains : int, default 4
            The number of chains.
        cores : int, optional
            The number of CPU cores to use, by default all.
        target_accept : float, optional
            Initial target acceptance rate, 0.8 by default. It is raised after divergences unless `draws` is set.
        family : {"lowrank", "meanfield", "fullrank"}, optional
            The covariance structure for ``method="advi"``, by default ``"lowrank"``.
        progress : bool, default True
            Show a progress bar.

        Returns
        -------
        Fit
            The posterior draws and their tables. Check ``fit.converged`` before using them.

        Warns
        -----
        ConvergenceWarning
            If the fit has not converged.

        Examples
        --------
        >>> fit = cct.grm("construct").fit(ratings, seed=1)
        >>> later_fit = cct.grm("construct").fit(later_ratings, anchors=fit, seed=1)
        """
        options = Options(method, draws, tune, chains, target_accept, family)
        model, modelled = apply_judges(self, ratings)
        posterior = fit_model(apply_anchors(model, modelled, anchors), modelled, options, seed, cores, progress)
        if modelled is not ratings:
            posterior = replace(posterior, all_ratings=keep_used_columns(model, ratings, posterior.ratings.columns))
        return Fit._from_posterior(posterior)

    def build(
        self, ratings: Ratings, *, into: pm.Model | None = None, prefix: str | None = None
    ) -> pm.Model | dict[str, TensorVariable]:
        """Build a PyMC model of `ratings`, or add its variables to an existing one.

        The variables are in their centred form, so `pm.sample` mixes far more slowly than `sample_pymc_model`.

        Parameters
        ----------
        ratings : Ratings
            The observed ratings.
        into : pymc.Model, optional
            The model to add the variables to.
        prefix : str, optional
            With `into`, a prefix for the names of variables and dims, as in ``ward::score``.

        Returns
        -------
        pymc.Model or dict of str to TensorVariable
            An ordinary PyMC model, with the observed variable "rating". With `into`, the tensors of the public and
            observed variables by their names without the prefix. Their axes follow ``ratings.labels``.

        Raises
        ------
        ModelError
            If a component is not identifiable from `ratings`, the response does not match their scale, or `into`
            already has one of the names.

        Examples
        --------
        >>> with model.build(ratings):
        ...     prior = pm.sample_prior_predictive()
        >>> with pm.Model() as outer:
        ...     score = model.build(ratings, into=outer, prefix="ward")["score"]
        """
        if into is None and prefix is None:
            return build_pymc_model(*apply_judges(self, ratings))
        return build_into(*apply_judges(self, ratings), into, prefix)

    def simulate(
        self, design: Ratings, *, seed: int | None = None, parameters: Mapping[str, Any] | None = None
    ) -> Simulation:
        """Simulate a rating for each row of `design`.

        Parameters
        ----------
        design : Ratings
            The rows, scales and covariates. Its rating values are ignored.
        seed : int, optional
            Random seed.
        parameters : mapping or xarray.Dataset, optional
            Fixed values by parameter name: numbers, arrays, or pandas or xarray objects that are matched by label.
            The other parameters are drawn from their priors.

        Returns
        -------
        Simulation
            The simulated ratings and the true parameter values.

        Examples
        --------
        >>> design = cct.sparse_design(subjects=80, items=6, raters=8, raters_per_subject=2)
        >>> simulation = cct.extended_ltrm().simulate(design, seed=1, parameters={"loading": 1.2})
        """
        return simulate_from_model(*apply_judges(self, design), seed, parameters)

    def check_priors(self, ratings: Ratings, *, seed: int | None = None) -> Checks:
        """Run prior predictive checks, which compare ratings drawn from the priors with `ratings`.

        Parameters
        ----------
        ratings : Ratings
            The observed ratings.
        seed : int, optional
            Random seed.

        Returns
        -------
        Checks
            The status and message of each check.

        Examples
        --------
        >>> print(model.check_priors(ratings, seed=1))
        """
        return check_priors(*apply_judges(self, ratings), seed)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(PosteriorTables, PreformattedRepr):
    """A fitted model, as returned by `fit`, `Model.fit` and `load`.

    Tables are DataFrames with id columns, the posterior ``mean`` and ``sd``, and an equal-tailed interval from
    ``lower`` to ``upper``. They have a ``caveat`` column if the fit has not converged, is approximate, or depends
    on the halo prior.

    Attributes
    ----------
    model : Model
        The model that was fitted.
    ratings : Ratings
        The fitted ratings, with the covariates that the model uses. With reference raters, only theirs.
    all_ratings : Ratings or None
        With reference raters, the ratings of the judges too.
    idata : xarray.DataTree
        The posterior draws, in ArviZ's layout.
    record : Record
        The method, seed, sampler settings, convergence diagnostics and library versions.

    Examples
    --------
    >>> fit = cct.fit(ratings, factors="construct", seed=1)
    >>> fit.scores(cutoff=3)
    """

    _wraps_lines = True

    model: Model

    @classmethod
    def _from_posterior(cls, posterior: Posterior) -> Self:
        return cls(**{attribute.name: getattr(posterior, attribute.name) for attribute in fields(Posterior)})

    def reidentify(
        self, identify: str, *, markers: Mapping[str, Any] | None = None, marker_threshold: bool = False
    ) -> "Fit":
        """Transform the draws to another identification of the constructs.

        Nothing is sampled, and predictions do not change. The priors remain those of the original fit.

        Parameters
        ----------
        identify : {"standardized", "positive", "marker"}
            The new identification: scores with SD 1, the same with positive loadings, or one loading fixed at 1.
        markers : mapping, optional
            The marker item of each construct, for ``identify="marker"``. By default its first item.
        marker_threshold : bool, default False
            Fix each marker's first threshold at 0, and estimate ``construct_mean``.

        Returns
        -------
        Fit
            A new fit with the transformed draws.

        Examples
        --------
        >>> fit.reidentify("marker").items()
        """
        return Fit._from_posterior(reidentify_posterior(self, identify, markers or {}, marker_threshold))

    def check(self, *, statistics: Mapping[str, Callable] | None = None, seed: int | None = None) -> Checks:
        """Run the diagnostics and posterior predictive checks.

        Parameters
        ----------
        statistics : mapping of str to callable, optional
            Additional statistics by name. Each is a function of the long table of ratings, and is compared between
            the observed and the replicated ratings.
        seed : int, optional
            Random seed.

        Returns
        -------
        Checks
            The status, message and table of each check.

        Examples
        --------
        >>> print(fit.check())
        >>> fit.check(statistics={"rater_sd": lambda table: table.groupby("rater")["rating"].std()})
        """
        return check_fit(self, statistics, seed)

    def extend(self, *groups: str, draws: int | None = None) -> xr.DataTree:
        """Add ArviZ groups to `idata`, in place.

        Parameters
        ----------
        *groups : str
            Any of ``"posterior_predictive"``, ``"log_likelihood"``, ``"log_prior"``, ``"prior"`` and
            ``"prior_predictive"``.
        draws : int, optional
            The maximum number of draws over all chains. If ``log_likelihood`` is thinned, so is ``posterior``, as
            ArviZ requires. All draws then remain in ``full_posterior``, and no table changes.

        Returns
        -------
        xarray.DataTree
            `idata`, with the new groups.

        Examples
        --------
        >>> az.loo(fit.extend("log_likelihood"))
        """
        return add_arviz_groups(self, groups, draws)

    @property
    def plot(self) -> "Plots":
        """The plotting methods, such as ``fit.plot.scores()``; see `Plots`."""
        from ccttools.plots import Plots

        return Plots(self)

    def report(self, path: str | PathLike[str], *, subject: Any = None, rater: Any = None) -> None:
        """Write a self-contained HTML report for readers without statistical training.

        Parameters
        ----------
        path : str or path-like
            The output file.
        subject : label, optional
            Write a page about this subject instead of the full report.
        rater : label, optional
            Write a page of feedback for this rater instead. It names no other rater.

        Examples
        --------
        >>> fit.report("report.html")
        >>> fit.report("P03.html", subject="P03")
        >>> fit.report("R01.html", rater="R01")
        """
        from ccttools.report import write_rater_page, write_report, write_subject_page

        if subject is not None and rater is not None:
            raise ModelError("A page is about one subject or one rater; pass subject= or rater=, not both.")
        if rater is not None:
            write_rater_page(self, rater, path)
        elif subject is not None:
            write_subject_page(self, subject, path)
        else:
            write_report(self, path)

    def save(self, path: str | PathLike[str], *, subjects: bool = True) -> None:
        """Save the fit as one netCDF file, which `load` opens.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.
        subjects : bool, default True
            If False, omit all ratings, dates, subject ids and subject-level values. The saved fit can still score
            new subjects.

        Examples
        --------
        >>> fit.save("fit.nc")
        >>> fit.save("scorer.nc", subjects=False)
        """
        netcdf.save_fit(self, path, subjects)

    def __repr__(self) -> str:
        sizes = get_full_group(self.idata).sizes
        lines = [
            f"Fit of {self.ratings.summary if self.has_subjects else 'ratings that were left out of this file'}",
            *([f"With the judges: {self.all_ratings.summary}"] if self.all_ratings and self.has_subjects else []),
            "Model: " + ", ".join(type(component).__name__ for component in self.model.components),
            f"{sizes['chain']} x {sizes['draw']} draws in {self.record.seconds:.0f} s, seed {self.record.seed}",
            self.record.verdict,
        ]
        return "\n".join([*lines, *(f"- {note}" for note in self.notes)])


def load(path: str | PathLike[str], components: Iterable[type[Component]] = ()) -> Fit:
    """Load a fit that `Fit.save` wrote.

    Parameters
    ----------
    path : str or path-like
        The netCDF file.
    components : iterable of Component subclasses, default ()
        The model's user-defined component classes. Predictions require them.

    Returns
    -------
    Fit
        The saved fit.

    Raises
    ------
    DataError
        If the file is missing, damaged, not a saved fit, or of a newer format version.

    Examples
    --------
    >>> cct.load("fit.nc").scores()
    """
    return Fit._from_posterior(netcdf.load_fit(path, components, Model))
