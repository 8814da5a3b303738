"""Figures of a fit, reached as `fit.plot.scores()` and so on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from ccttools.graph.capability import Capability
from ccttools.plots import (
    categories,
    classes,
    network,
    parameters,
    ranking,
    raters,
    subjects as subject_plots,
    trajectories,
    wright_map,
)
from ccttools.tables.accessors import PosteriorTables
from ccttools.tables.judged_subjects import extend_to_all_subjects


@dataclass(frozen=True, repr=False)
class Plots:
    """The figures of a fit, available as `fit.plot`.

    Each method returns a matplotlib Figure that pyplot does not track, or raises a ModelError if the plot does not
    apply to the fit.

    Examples
    --------
    >>> fit.plot.scores()
    >>> fit.plot.compare("P03", "P07").savefig("two.pdf")
    """

    fit: PosteriorTables

    def __post_init__(self) -> None:
        self.fit.require_subjects()

    def __repr__(self) -> str:
        return f"<Plots: {', '.join(name for name in vars(Plots) if not name.startswith('_'))}>"

    def scores(
        self,
        construct: Any = None,
        *,
        subjects: Iterable[Any] | None = None,
        cutoff: float | None = None,
        ci_prob: float = 0.9,
    ) -> Figure:
        """Plot the subjects' ranked scores in scale points, with intervals and raw means.

        With several occasions, each subject's latest score is shown.

        Parameters
        ----------
        construct : label, optional
            The construct to show. By default, all are shown.
        subjects : iterable of labels, optional
            The subjects to show. By default, all are shown.
        cutoff : float, optional
            A value in scale points to mark with a line.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.scores(subjects=["P03", "P07"], cutoff=3)
        """
        return subject_plots.plot_scores(extend_to_all_subjects(self.fit), construct, subjects, cutoff, ci_prob)

    def trajectories(
        self,
        subjects: Iterable[Any] | None = None,
        construct: Any = None,
        *,
        cutoff: float | None = None,
        ci_prob: float = 0.9,
    ) -> Figure:
        """Plot the scores over time, for a fit with several occasions.

        Parameters
        ----------
        subjects : iterable of labels, optional
            Subjects to show with intervals, in one panel per subject and construct (at most 24 panels). By default,
            each construct has one panel with a line per subject.
        construct : label, optional
            The construct to show. By default, all are shown.
        cutoff : float, optional
            A value in scale points to mark with a line.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.trajectories(["P03", "P07"])
        """
        return trajectories.plot_trajectories(self.fit, subjects, construct, cutoff, ci_prob)

    def compare(self, a: Any, b: Any, construct: Any = None, *, ci_prob: float = 0.9) -> Figure:
        """Plot the posterior densities of two subjects' scores, and of `a` minus `b`.

        Parameters
        ----------
        a, b : label
            Two different subjects.
        construct : label, optional
            The construct to show. By default, all are shown.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.compare("P03", "P07")
        """
        return subject_plots.plot_comparison(extend_to_all_subjects(self.fit), a, b, construct, ci_prob)

    def profile(self, subject: Any, *, ci_prob: float = 0.9) -> Figure:
        """Plot one subject on every construct and item, with the interquartile range of all subjects.

        Parameters
        ----------
        subject : label
            The subject to show.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.profile("P03")
        """
        return subject_plots.plot_profile(extend_to_all_subjects(self.fit), subject, ci_prob)

    def draw_ranking(
        self,
        column: str,
        construct: Any = None,
        *,
        population: bool = False,
        best: str = "highest",
        occasion: Any = None,
        ci_prob: float = 0.9,
    ) -> Figure:
        """Plot the groups' mean points and ranks with their intervals, and each group's probability of rank 1.

        Parameters
        ----------
        column : str
            The column of groups, as for `Fit.rank_groups`.
        construct : label, optional
            The construct to show. By default, all are shown.
        population, best, occasion : optional
            As for `Fit.rank_groups`.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.draw_ranking("system", population=True)
        """
        return ranking.plot_ranking(self.fit, column, construct, population, best, occasion, ci_prob)

    def draw_wright_map(self, construct: Any = None, *, cutoffs: float | Sequence[float] | None = None) -> Figure:
        """Plot the subjects, items, raters, further facets and rating scale on one latent axis.

        With several occasions, each subject's latest score is shown.

        Parameters
        ----------
        construct : label, optional
            The construct to show. Required if the fit has several.
        cutoffs : float or sequence of float, optional
            Values in scale points to mark among the subjects.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.draw_wright_map(cutoffs=[2, 3])
        """
        return wright_map.plot_wright_map(self.fit, construct, cutoffs)

    def consensus(self, *, ci_prob: float = 0.9) -> Figure:
        """Plot the ranked consensus on each item or cell, with intervals and raw means.

        For a latent class model, plot the probability that each answer is the true one.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.consensus()
        """
        return (
            classes.plot_answer_key(self.fit)
            if Capability.CLASSES in self.fit.model.traits
            else subject_plots.plot_consensus(extend_to_all_subjects(self.fit), ci_prob)
        )

    def cultures(self) -> Figure:
        """Plot each rater's membership probabilities, for a fit with several cultures.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.cultures()
        """
        return classes.plot_cultures(self.fit)

    def confusion(self, rater: Any = None) -> Figure:
        """Plot the probability of each answer conditional on the true class, for a fit of `cct.dawid_skene()`.

        Parameters
        ----------
        rater : label, optional
            The rater to show. By default, the average rater.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.confusion()
        """
        return classes.plot_confusion(self.fit, rater)

    def raters(self, *, ci_prob: float = 0.9) -> Figure:
        """Plot each rater's shift in scale points, against competence if the model has it.

        For a latent class model, plot each rater's competence or accuracy.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.raters()
        """
        return (
            classes.plot_rater_accuracy if Capability.CLASSES in self.fit.model.traits else raters.plot_rater_effects
        )(self.fit, ci_prob)

    def categories(self, *, item: Any = None, rater: Any = None, ci_prob: float = 0.9) -> Figure:
        """Plot the probability of each category as a function of the latent truth, with the thresholds.

        Parameters
        ----------
        item : label, optional
            The item to show. By default, the average item, which requires that all items have the same scale.
        rater : label, optional
            The rater to show. By default, the average rater.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.categories()
        """
        return categories.plot_categories(self.fit, item, rater, ci_prob)

    def thresholds(self, by: str = "item", *, item: Any = None, rater: Any = None, ci_prob: float = 0.9) -> Figure:
        """Plot the thresholds of every item for one rater, or of every rater on one item.

        Parameters
        ----------
        by : {"item", "rater"}, default "item"
            The facet that has one row per level.
        item : label, optional
            With `by="rater"`, the item to show. By default, the average item.
        rater : label, optional
            With `by="item"`, the rater to show. By default, the average rater.
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.thresholds("rater")
        """
        return categories.plot_thresholds(self.fit, by, item, rater, ci_prob)

    def loadings(self, *, ci_prob: float = 0.9) -> Figure:
        """Plot the items' loadings, with one panel per construct.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.loadings()
        """
        return parameters.plot_loadings(self.fit, ci_prob)

    def network(self, *, ci_prob: float = 0.9) -> Figure:
        """Plot the items on a circle, with their partial correlations as edges.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.network()
        """
        return network.plot_network(self.fit, ci_prob)

    def effects(self, *, ci_prob: float = 0.9) -> Figure:
        """Plot the effects of covariates, with one panel per construct or rater parameter.

        Parameters
        ----------
        ci_prob : float, default 0.9
            The probability of the credible intervals.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.effects()
        """
        return parameters.plot_effects(self.fit, ci_prob)

    def who_rated_whom(self) -> Figure:
        """Plot the observed pairs of a rater and a subject, ordered so that disconnected groups form blocks.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.who_rated_whom()
        """
        return raters.plot_rater_assignment(self.fit)

    def loss(self) -> Figure:
        """Plot the negative ELBO at each optimization step, for a fit by ADVI.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> fit.plot.loss()
        """
        return parameters.plot_loss(self.fit)
