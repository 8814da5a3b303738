"""Table 4 of van den Bergh et al. (2020): accuracy on a held-out fifth of 50 patients, 30 items and 20 raters."""

import pandas as pd
import pytest

import ccttools as cct

SEEDS = range(1, 6)
RATERS_PER_PATIENT = {"dense": 20, "sparse": 4}
PUBLISHED = pd.DataFrame(
    {"dense": [0.52, 0.46, 0.43, 0.42, 0.41, 0.33, 0.23], "sparse": [0.41, 0.34, 0.33, 0.36, 0.35, 0.32, 0.27]},
    index=["extended LTRM", "LTRM", "mode", "forest", "boosting", "median", "mean"],
)
# Too short for intervals, and enough for a mean over draws.
SHORT = {"draws": 200, "chains": 2, "cores": 1, "progress": False}


@pytest.mark.parametrize("design", RATERS_PER_PATIENT)
def test_the_extended_ltrm_predicts_best(design):
    models = {"extended LTRM": cct.extended_ltrm("construct", "offence", "role"), "LTRM": cct.ltrm()}
    summaries = {}
    for seed in SEEDS:
        simulation = cct.example_ward(seed, items=30, raters=20, raters_per_patient=RATERS_PER_PATIENT[design])
        result = cct.cross_validate(simulation.ratings, models, first_folds=1, seed=seed, **SHORT)
        summaries[seed] = result.summary.set_index("method")
    runs = pd.concat(summaries, names=["seed"])
    accuracy, log_loss = (runs[score].unstack("method") for score in ("accuracy", "log_loss"))
    deficit = accuracy.rsub(accuracy["extended LTRM"], axis=0)
    table = pd.DataFrame(
        {
            "published": PUBLISHED[design],
            **{"accuracy": accuracy.mean(), "behind": deficit.mean(), "behind_se": deficit.sem()},
            **{"log_loss": log_loss.mean(), "seconds": runs["seconds"].groupby("method").median()},
        }
    )
    print(f"\n{design}\n{table.sort_values('accuracy', ascending=False).round(3).to_string()}")
    assert table["accuracy"][PUBLISHED.index].idxmax() == "extended LTRM"
    assert table["log_loss"].idxmin() == "extended LTRM"
