"""The two-patient example of van den Bergh et al. (2020), with its Table 3 and Figure A.2, on simulated data."""

import numpy as np
import pytest

import ccttools as cct
from tests.studies.figures import BLUE, ORANGE, create_panels, save_figure

DESIGNS = {"all 10 raters": None, "2 raters per patient": 2}
RAW_MEAN_TOLERANCE = 0.05  # the paper's two patients have raw anxiety means of 3.04 and 3.00


@pytest.fixture(scope="module")
def fits_by_design():
    model, fits_by_design = cct.extended_ltrm("construct", "offence", "role"), {}
    for name, raters in DESIGNS.items():
        simulation = cct.example_ward(seed=1, raters_per_patient=raters)
        fit = model.fit(simulation.ratings, seed=1, cores=1, progress=False)
        true = simulation.parameters["score"].to_series().rename("true")
        fits_by_design[name] = fit, fit.scores().join(true, on=["subject", "construct"])
    return fits_by_design


def compute_differences(values):
    return np.subtract.outer(values.to_numpy(), values.to_numpy())


@pytest.mark.parametrize("design", DESIGNS)
def test_two_patients_whose_raw_means_agree(fits_by_design, design):
    """As in the paper, the pair is chosen for the contrast: alike in raw anxiety, and far apart in the model."""
    fit, scores = fits_by_design[design]
    anxiety = scores[scores["construct"] == "anxiety"].set_index("subject")
    gap = np.where(
        np.abs(compute_differences(anxiety["raw_mean"])) <= RAW_MEAN_TOLERANCE + 1e-9,
        compute_differences(anxiety["mean"]),
        0,
    )
    a, b = anxiety.index[list(np.unravel_index(gap.argmax(), gap.shape))]
    first, second = (scores[scores["subject"] == patient].set_index("construct") for patient in (a, b))
    table = fit.compare(a, b).set_index("construct")
    table = table.assign(raw_a=first["raw_mean"], raw_b=second["raw_mean"], true=first["true"] - second["true"])
    columns = ["raw_a", "raw_b", "mean", "lower", "upper", "prob_greater", "true"]
    print(f"\n{design}: {a} minus {b}. {fit.record.verdict}\n{table[columns].round(3).to_string()}")
    raw = fit.ratings.to_frame().groupby(["patient", "construct"])["rating"].mean()
    assert fit.converged
    assert table["raw_difference"].tolist() == pytest.approx((raw[a] - raw[b]).tolist())
    assert table["mean"].tolist() == pytest.approx((first["mean"] - second["mean"]).tolist())
    assert (np.abs(table["mean"] - table["true"]) < 3 * table["sd"]).all()


def test_scores_are_nearer_the_truth_than_raw_means(fits_by_design):
    figure, axes = create_panels(2, 2, 8, 6.4)
    for (name, (_, scores)), (left, right), colour in zip(
        fits_by_design.items(), axes.reshape(2, 2), (BLUE, ORANGE), strict=True
    ):
        pairs = {
            column: np.concatenate(
                [
                    compute_differences(values)[np.triu_indices(len(values), 1)]
                    for _, values in scores.groupby("construct")[column]
                ]
            )
            for column in ("raw_mean", "mean", "true")
        }
        left.scatter(scores["raw_mean"], scores["mean"], s=9, color=colour, alpha=0.7, linewidths=0)
        left.set(title=name.capitalize(), xlabel="Raw mean", ylabel="Posterior mean of the score")
        right.scatter(abs(pairs["raw_mean"]), abs(pairs["mean"]), s=3, color=colour, alpha=0.25, linewidths=0)
        right.set(title="Each pair of patients", xlabel="Gap in raw means", ylabel="Gap in posterior means")
        right_order = {c: np.mean((1 + np.sign(pairs[c] * pairs["true"])) / 2) for c in ("raw_mean", "mean")}
        correlation = scores[["raw_mean", "mean"]].corrwith(scores["true"])
        print(f"\n{name}: raw mean and score correlate {scores['raw_mean'].corr(scores['mean']):.3f}")
        for column, proportion in right_order.items():
            print(f"  {column}: r with the truth {correlation[column]:.3f}, pairs in the true order {proportion:.1%}")
        assert correlation["mean"] > correlation["raw_mean"]
    save_figure(figure, "raw-means-against-scores")
