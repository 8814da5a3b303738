"""The tables as methods, which `Fit` inherits and plots and reports call. Each adds the fit's caveat."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ccttools.graph.capability import Capability
from ccttools.posterior.metadata import ConvergenceWarning
from ccttools.posterior.posterior import Posterior
from ccttools.tables import (
    change,
    classification,
    cultures,
    facets,
    forecast,
    judges,
    network,
    new_scores,
    outcomes,
    parameters,
    predictions,
    ranking,
    rater_summary,
    reliability,
    scores,
    structure,
)
from ccttools.tables.judged_subjects import extend_to_all_subjects


class PosteriorTables(Posterior):
    """Each method delegates to a function of this package."""

    def scores(
        self, cutoff: float | None = None, *, covariates: bool = True, culture: int | None = None, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Summarize each subject's score on each construct.

        Parameters
        ----------
        cutoff : float, optional
            A value in scale points. Adds ``prob_above``, the probability that ``points`` exceeds it.
        covariates : bool, default True
            If False, scores are shrunk neither toward the subject's group nor toward their other occasions.
            With reference raters, they then use no judge, so only subjects with reference ratings are listed.
        culture : int, optional
            The number of the culture whose scores to give. By default, they are the mean over all cultures.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per subject (or visit) and construct, with the latent score, its value in scale ``points``,
            ``raw_mean`` and ``n_raters``. Subjects whose ratings are all missing come last, with the population's
            estimate and the flag ``unrated``.

        Examples
        --------
        >>> fit.scores(cutoff=3)[["subject", "construct", "points", "prob_above"]]
        """
        self.require_subjects()
        if culture is None:
            fit = extend_to_all_subjects(self) if covariates else self
            table = scores.summarize_subject_scores(fit, cutoff, covariates, ci_prob)
        else:
            table = cultures.summarize_culture_scores(self, culture, cutoff, covariates, ci_prob)
        return self.add_caveat(table, about_subjects=True)

    def consensus(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the expected rating of each item by an average rater, or the answer key if truths are classes.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per item, or per subject and item, and per culture if there are several. ``answer`` is the modal
            category, and ``prob_answer`` its probability. For continuous ratings, ``answer`` is the mean.

        Examples
        --------
        >>> fit.consensus()[["item", "answer", "prob_answer"]]
        """
        self.require_subjects()
        return self.add_caveat(cultures.summarize_consensus(extend_to_all_subjects(self), ci_prob), about_subjects=True)

    def cultures(self) -> pd.DataFrame:
        """Return the probability that each rater belongs to each culture.

        Returns
        -------
        DataFrame
            The columns ``rater``, ``culture`` and ``probability``. Cultures are numbered from 1, the largest first.

        Examples
        --------
        >>> fit.cultures().query("probability > 0.5")
        """
        return self.add_caveat(cultures.summarize_cultures(self))

    def compare(self, a: Any, b: Any, *, occasion: Any = None, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the score of subject `a` minus that of subject `b`.

        Parameters
        ----------
        a, b : label
            The subjects to compare.
        occasion : label, optional
            The occasion to compare them on. By default each subject's last.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per construct, with the difference in latent units and in ``points``. ``prob_greater`` is the
            probability that it is positive. ``rests_on_prior`` is True if no chain of raters links the subjects.

        Examples
        --------
        >>> fit.compare("P03", "P07")
        """
        self.require_subjects()
        return self.add_caveat(
            scores.compare_subjects(extend_to_all_subjects(self), a, b, occasion, ci_prob), about_subjects=True
        )

    def rank_groups(
        self,
        column: str,
        *,
        population: bool = False,
        best: str = "highest",
        occasion: Any = None,
        ci_prob: float = 0.9,
    ) -> pd.DataFrame:
        """Rank groups of subjects, such as systems, schools or wards, by their mean points.

        Parameters
        ----------
        column : str
            A column of ``subject=``, or one that the model uses, as in ``subject_effects=`` or ``groups=``.
        population : bool, default False
            If False, a mean is over the group's own subjects. If True, it is that of new subjects like them.
        best : {"highest", "lowest"}, default "highest"
            The end of the scale that has rank 1.
        occasion : label, optional
            The occasion to rank on. By default, each subject's last.
        ci_prob : float, default 0.9
            Probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row per ``group`` and construct, the best first, in scale points. ``rank`` is that of ``mean``, with
            the interval from ``rank_lower`` to ``rank_upper``. ``prob_best`` is the probability of rank 1.
            With reference raters, ``effective_subjects`` is the number of the group's subjects that they alone would
            have to rate for the same precision, and ``n_reference_subjects`` the number that they did rate.

        Examples
        --------
        >>> fit.rank_groups("system", population=True)[["group", "mean", "rank_lower", "rank_upper", "prob_best"]]
        """
        self.require_subjects()
        table = ranking.rank_groups(extend_to_all_subjects(self), column, population, best, occasion, ci_prob)
        return self.add_caveat(table, about_subjects=True)

    def compare_groups(
        self, column: str, a: Any, b: Any, *, population: bool = False, occasion: Any = None, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Summarize the mean points of group `a` minus those of group `b`.

        Parameters
        ----------
        column : str
            The column of groups, as for `rank_groups`.
        a, b : label
            The groups to compare.
        population : bool, default False
            If False, the means are over the groups' own subjects. If True, they are those of new subjects like them.
        occasion : label, optional
            The occasion to compare on. By default, each subject's last.
        ci_prob : float, default 0.9
            Probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row per construct, in scale points. ``prob_greater`` is the probability that the difference is
            positive. ``paired_by`` names a crossed column that the groups share, such as the prompt.

        Examples
        --------
        >>> fit.compare_groups("system", "M22", "M23", population=True)
        """
        self.require_subjects()
        table = ranking.compare_groups(extend_to_all_subjects(self), column, a, b, population, occasion, ci_prob)
        return self.add_caveat(table, about_subjects=True)

    def classify_subjects(self, cutoffs: float | Sequence[float], labels: Sequence[Any] | None = None) -> pd.DataFrame:
        """Assign each subject to the most probable of the levels that `cutoffs` separate.

        Parameters
        ----------
        cutoffs : float or sequence of float
            Increasing values in scale points. A score at a cut-off is in the higher level.
        labels : sequence, optional
            The names of the levels, the lowest first. By default 0, 1 and so on.

        Returns
        -------
        DataFrame
            A row per subject (or visit) and construct, with ``points``, the ``level``, its ``probability``, and
            ``prob_<label>`` for each level.

        Examples
        --------
        >>> fit.classify_subjects([2, 3], labels=["fail", "pass", "merit"]).query("probability < 0.8")
        """
        self.require_subjects()
        return self.add_caveat(
            classification.classify_subjects(extend_to_all_subjects(self), cutoffs, labels), about_subjects=True
        )

    def summarize_classification(
        self, cutoffs: float | Sequence[float], *, occasion: Any = None, ci_prob: float = 0.9
    ) -> pd.DataFrame:
        """Summarize how often the decision to pass or fail at each cut-off is right.

        A subject passes if their points reach the cut-off with a probability of at least 0.5.

        Parameters
        ----------
        cutoffs : float or sequence of float
            Increasing values in scale points.
        occasion : label, optional
            The occasion of the decisions. By default, each subject's last.
        ci_prob : float, default 0.9
            Probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row per ``cutoff`` and construct, with ``accuracy``, ``consistency``, the expected numbers of
            ``false_passes`` and ``false_fails``, and ``n_passed``.

        Examples
        --------
        >>> fit.summarize_classification([2, 3])[["cutoff", "accuracy", "false_passes", "false_fails"]]
        """
        self.require_subjects()
        table = classification.summarize_classification(extend_to_all_subjects(self), cutoffs, occasion, ci_prob)
        return self.add_caveat(table, about_subjects=True)

    def change(
        self,
        start: Any = None,
        end: Any = None,
        *,
        size: float | None = None,
        pooled: bool = False,
        ci_prob: float = 0.9,
    ) -> pd.DataFrame:
        """Summarize each subject's score on occasion `end` minus that on occasion `start`.

        Parameters
        ----------
        start, end : label, optional
            The occasions. By default each subject's first and last.
        size : float, optional
            A change in scale points, negative for a decrease. Adds ``prob_exceeds``, the probability of a change
            beyond it.
        pooled : bool, default False
            If True, the main columns are shrunk toward the group's change. Otherwise they use only the subject's
            ratings.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per construct for each subject who was rated on both occasions. The ``own_`` and ``pooled_``
            columns hold the unpooled and pooled estimates, and ``disagrees`` flags clear differences between them.

        Examples
        --------
        >>> fit.change(1, 3, size=-0.5)
        """
        self.require_subjects()
        return self.add_caveat(change.summarize_change(self, start, end, size, ci_prob, pooled), about_subjects=True)

    def forecast(self, occasions: Any, cutoff: float | None = None, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Predict scores on future or missed occasions.

        Parameters
        ----------
        occasions : label, list of labels or DataFrame
            The occasions or times to predict for every subject, or a table with a row per visit and the fit's
            column names.
        cutoff : float, optional
            A value in scale points. Adds ``prob_above``, the probability that ``points`` exceeds it.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per visit and construct, with the latent score and ``points`` as in `scores`.

        Examples
        --------
        >>> fit.forecast([4, 5])
        """
        self.require_subjects()
        return self.add_caveat(forecast.forecast_scores(self, occasions, cutoff, ci_prob), about_subjects=True)

    def score_new(
        self,
        ratings: Any,
        cutoff: float | None = None,
        *,
        size: float | None = None,
        ci_prob: float = 0.9,
        **reading: Any,
    ) -> pd.DataFrame:
        """Score new subjects or occasions without refitting.

        Parameters
        ----------
        ratings : DataFrame, str or path-like
            A table or file with the fit's columns, long or wide. Pass all ratings collected since the fit.
        cutoff : float, optional
            A value in scale points. Adds ``prob_above``, the probability that ``points`` exceeds it.
        size : float, optional
            A change in scale points, negative for a decrease. Adds ``prob_exceeds``, the probability of a change
            beyond it.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.
        **reading
            Options of `Ratings.new_ratings`, such as ``raters`` and ``encoding``.

        Returns
        -------
        DataFrame
            The table of `scores` for the subjects or visits in `ratings`. For a subject with an earlier visit, it
            also has ``previous``, ``change`` and the other columns of `change`.

        Examples
        --------
        >>> fit.score_new("new_forms.csv", cutoff=3)
        """
        ratings = self.input_ratings.new_ratings(ratings, **reading) if reading else ratings
        return self.add_caveat(
            new_scores.score_new_ratings(self, ratings, cutoff, size, ci_prob).merge_tables(), about_subjects=True
        )

    def plausible_values(self, n: int = 10) -> pd.DataFrame:
        """Return joint posterior draws of all scores. Repeat an analysis on each draw, and pool the results.

        Parameters
        ----------
        n : int, default 10
            The number of draws.

        Returns
        -------
        DataFrame
            The ``score`` for each ``draw``, subject (or visit) and construct.

        Examples
        --------
        >>> fit.plausible_values(20).groupby(["draw", "construct"])["score"].mean()
        """
        self.require_subjects()
        return self.add_caveat(scores.select_plausible_values(extend_to_all_subjects(self), n), about_subjects=True)

    def raters(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize each rater's parameters.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per rater and ``parameter``. For a shift, ``points`` is how much higher than an average rater it
            makes them rate.

        Examples
        --------
        >>> fit.raters().query("parameter == 'rater_shift'")
        """
        return self._drop_rating_counts(self.add_caveat(parameters.summarize_raters(self, ci_prob)))

    def summarize_raters(self, new_ratings: Any = None, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Assess each rater's level, use of the scale and noise, and flag those who stand out.

        Parameters
        ----------
        new_ratings : DataFrame, path or Ratings, optional
            Ratings as for `score_new`. Their raters, new or known, are then assessed on these alone, without a refit.
        ci_prob : float, default 0.9
            Probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row per rater. ``mean`` is the shift in logits, of which more gives lower ratings, and ``points`` is
            how much higher than an average rater they rate. Then come ``fair_average``, ``raw_mean``,
            ``scale_use``, ``noise`` in points, leave-one-out ``infit`` and ``outfit``, ``flags``, and the panel's
            ``separation``. With `new_ratings`, ``fitted_points`` and ``linked_by`` replace ``separation``.
            With reference raters, the judges come last, with ``is_reference`` False and only their ``points``.

        Raises
        ------
        ModelError
            If the fit has fewer than 2 raters, or its truths are classes.

        Examples
        --------
        >>> fit.summarize_raters().query("flags != ''")
        >>> fit.summarize_raters(new_ratings="trainees.csv")
        """
        return self.add_caveat(rater_summary.summarize_raters(self, new_ratings, ci_prob))

    def summarize_judges(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Compare each judge with the reference raters, and give the number of reference raters that they are worth.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            A row per judge and construct, and last the rater "(all judges)". ``points`` is how much higher than the
            reference raters they rate, ``slope`` their points per reference point, and ``correlation`` that with the
            reference points. ``worth`` is the number of reference raters who would tell as much about one subject.

        Raises
        ------
        ModelError
            If the fit has no reference raters.

        Examples
        --------
        >>> fit.summarize_judges()[["rater", "points", "correlation", "worth"]]
        """
        return self.add_caveat(judges.summarize_judges(self, ci_prob))

    def items(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize each item's parameters.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per item and ``parameter``, and per ``construct`` or ``cut`` where these apply.

        Examples
        --------
        >>> fit.items().query("parameter == 'loading'")
        """
        return self._drop_rating_counts(self.add_caveat(parameters.summarize_items(self, ci_prob)))

    def summarize_facet(self, name: str | Sequence[str], *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the effect of each level of a facet, relative to the average level.

        Parameters
        ----------
        name : str or sequence of str
            A further facet, "rater" or "item"; or the facets of an interaction that the model has.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per level. ``mean`` is in latent units (logits), and a higher value gives lower ratings, as for
            ``rater_shift``. ``points`` is how much higher the level's ratings are on the rating scale. The slopes
            and multipliers of a `RandomEffect` follow in columns with their names.

        Raises
        ------
        ModelError
            If `name` is not a facet, or the model gives it no effect.

        Examples
        --------
        >>> fit.summarize_facet("task")
        >>> fit.summarize_facet(["rater", "task"])
        """
        self.require_subjects()
        return self.add_caveat(facets.summarize_facet(self, name, ci_prob))

    def structure(self) -> dict[str, list[Any]]:
        """Assign each item to the construct on which it loads most strongly.

        Returns
        -------
        dict of str to list
            Each construct's items, strongest first, in the form that ``factors=`` takes. A construct without items
            is omitted.

        Examples
        --------
        >>> exploratory = cct.fit(ratings, factors=3, seed=1)
        >>> confirmatory = cct.fit(ratings, factors=exploratory.structure(), seed=1)
        """
        self._warn_if_not_converged(stacklevel=3)
        return structure.extract_structure(self)

    def network(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the partial correlations between the items' truths, for a model with a `Network`.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per ``item`` and ``other_item``, with their partial correlation given all other items,
            ``prob_positive``, the marginal ``correlation`` and ``n_subjects``.

        Examples
        --------
        >>> fit.network().query("prob_positive > 0.95")
        """
        return self.add_caveat(network.summarize_network(self, ci_prob))

    def effects(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the effects of covariates.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per ``on`` (a construct, a rater parameter or the role of a `FixedEffect`) and ``term``, with
            ``prob_positive``. Group effects are deviations from their mean, and slopes are per unit of the
            column. With reference raters, ``judge_bias[<judge>]`` has each judge's level and covariates, in points.

        Examples
        --------
        >>> fit.effects().query("on == 'rater_shift'")
        """
        return self.add_caveat(parameters.summarize_effects(self, ci_prob))

    def population(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the SDs, means and correlations of the populations of subjects, items and raters.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per ``parameter``.

        Examples
        --------
        >>> fit.population().set_index("parameter").loc["shift_sd"]
        """
        return self.add_caveat(parameters.summarize_population(self, ci_prob))

    def reliability(self, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Summarize the variance decomposition, the agreement between raters and the reliability of the scores.

        If truths are classes, the table has the accuracy of single ratings and of the answer key instead.

        Parameters
        ----------
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per ``quantity`` and what it is ``of``. A value that the design cannot estimate is NaN, and the
            column ``note`` gives the reason.

        Examples
        --------
        >>> fit.reliability().query("quantity == 'reliability'")
        """
        self.require_subjects()
        return self.add_caveat(reliability.summarize_reliability(self, ci_prob), about_subjects=True)

    def predict(self, rows: Any) -> pd.DataFrame:
        """Predict the rating of each row of a long table.

        Parameters
        ----------
        rows : DataFrame
            A long table with the fit's column names. New subjects and raters are drawn from their populations, so
            their rows need the model's covariates.

        Returns
        -------
        DataFrame
            A row per input row, with a column of probabilities per category. For continuous ratings, it has the
            predictive ``mean``, ``sd`` and 90% interval.

        Examples
        --------
        >>> fit.predict(fit.ratings.to_frame().head())
        """
        self._warn_if_not_converged(stacklevel=3)
        table = predictions.predict_ratings(self, rows)
        table.attrs["caveat"] = self.record.caveat
        return table

    def predict_outcome(self, name: str, ratings: Any = None, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Predict an outcome from each subject's ratings and covariates, leaving out that subject's own outcomes.

        Scores are inferred again from the ratings alone. Importance weights then remove the subject's outcomes from
        the slopes and all other parameters, so the table approximates leave-one-subject-out cross-validation.

        Parameters
        ----------
        name : str
            The column of an `Outcome` of the model.
        ratings : DataFrame, path or Ratings, optional
            New ratings, as for `score_new`. Any outcomes in them are ignored. By default, the fitted ratings.
        ci_prob : float, default 0.9
            Probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            A row per rated subject, or visit. ``mean`` is the expected outcome: for a Bernoulli one, its probability.
            ``sd`` and the interval describe that expectation, but for a normal or Poisson outcome the value itself.
            An ordinal outcome has a column ``prob_<level>`` per level. ``observed`` is the fitted value, and
            ``effective_draws`` the effective sample size of the weights, out of at most 500.

        Examples
        --------
        >>> fit.predict_outcome("readmitted").nlargest(10, "mean")
        """
        return self.add_caveat(outcomes.predict_outcome(self, name, ratings, ci_prob), about_subjects=True)

    def add_caveat(self, table: pd.DataFrame, about_subjects: bool = False) -> pd.DataFrame:
        """Return `table` with a `caveat` column, if the fit has a caveat."""
        self._warn_if_not_converged(stacklevel=4)
        assumed = about_subjects and Capability.ASSUMED_HALO in self.model.traits
        caveats = [text for text in (self.record.caveat, assumed and "rests on the halo prior") if text]
        return table.assign(caveat="; ".join(caveats)) if caveats else table

    def _drop_rating_counts(self, table: pd.DataFrame) -> pd.DataFrame:
        """A fit without subjects has no ratings to count."""
        return table if self.has_subjects else table.drop(columns="n_ratings")

    def _warn_if_not_converged(self, stacklevel: int) -> None:
        if self.record.failed_to_converge:
            warnings.warn(self.record.verdict, ConvergenceWarning, stacklevel=stacklevel)
