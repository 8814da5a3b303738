"""Simulations of each consensus model, with a third of the ratings missing."""

import numpy as np
import pandas as pd

import ccttools as cct

CONDORCET = {"competence_mean": 0.3, "competence_sd": 0.8, "guess_sd": 0.6}
CONFUSION = {"clarity_mean": 0.7, "clarity_sd": 0.3, "skill_sd": 0.35, "preference_sd": 0.5, "confusion_sd": 0.3}
LATENT = {"truth_mean": 0, "truth_sd": 1.8, "shift_sd": 0.5, "scale_sd": 0.25, "competence_sd": 0.35}
LATENT |= {"difficulty_sd": 0.3}
NOISY = LATENT | {"noise_sd": 0.9}
TWO_CULTURES = {"culture_share": [0.6, 0.4]}
# The model, its scale (a number of categories, or reading options), and the fixed parameter values.
PANELS = {
    "gcm": (cct.gcm(), 2, CONDORCET | {"difficulty_sd": 0.6, "prevalence": [0.6, 0.4]}),
    "dawid_skene": (cct.dawid_skene(), 4, CONFUSION | {"prevalence": [0.4, 0.3, 0.2, 0.1]}),
    "crm": (cct.crm(), {"scale": "continuous"}, NOISY),
    "gcm_cultures": (cct.gcm(2), 2, CONDORCET | TWO_CULTURES | {"competence_mean": 1.0}),
    "ltrm_cultures": (cct.ltrm(cultures=2), 5, LATENT | TWO_CULTURES),
    "crm_cultures": (cct.crm(2), {"scale": "continuous"}, NOISY | TWO_CULTURES),
}


def build_panel_design(scale, seed, **sizes):
    """Build a design. A continuous scale runs from -4 to 4, so that ratings are in the model's units."""
    rng = np.random.default_rng(seed)
    rows = pd.MultiIndex.from_product(map(range, sizes.values()), names=list(sizes)).to_frame(index=False)
    rows = rows[rng.permutation(len(rows)) >= len(rows) / 3]
    endpoints, options = ([0, 1], {"scale": range(scale)}) if isinstance(scale, int) else ([-4, 4], scale)
    return cct.Ratings.from_long(
        rows.assign(rating=np.resize(endpoints, len(rows))), **{k: k for k in sizes}, **options
    )


def simulate_panel(name, seed, raters=40, items=100):
    model, scale, fixed_values = PANELS[name]
    return model.simulate(build_panel_design(scale, seed, rater=raters, item=items), seed=seed, parameters=fixed_values)
