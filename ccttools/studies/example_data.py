"""A simulated example data set, at the size of the example in van den Bergh et al. (2020)."""

import numpy as np
import pandas as pd

from ccttools.api.presets import extended_ltrm
from ccttools.data import Ratings
from ccttools.graph.priors import Prior
from ccttools.simulation.simulation import Simulation
from ccttools.studies.designs import build_numbered_labels, sparse_design
from ccttools.utils.errors import DataError

CONSTRUCTS = ("aggressiveness", "anxiety", "depression")
ROLES = ("clinician", "psychiatrist")
# A column per construct. Like all group effects, each sums to zero.
OFFENCE_EFFECTS = {
    "arson": (-0.2, 0.6, 0.5),
    "assault": (0.9, -0.3, -0.4),
    "homicide": (0.5, -0.5, 0.3),
    "property": (-0.5, -0.2, -0.6),
    "sexual": (-0.7, 0.4, 0.2),
}
POPULATION = {
    "score_effect": list(OFFENCE_EFFECTS.values()),
    "truth_sd": 0.5,
    "difficulty_sd": 0.4,
    "shift_mean": 0.0,
    "rater_shift_effect": (0.3, -0.3),
    "shift_sd": 0.5,
    "scale_sd": 0.25,
    "competence_sd": 0.25,
}
LOADINGS = Prior("Uniform", lower=0.6, upper=1.6)


def example_ward(
    seed: int | None = 1,
    *,
    patients: int = 50,
    items: int = 20,
    raters: int = 10,
    raters_per_patient: int | None = None,
) -> Simulation:
    """Simulate a ward's ratings from 1 to 5 with the extended LTRM.

    Parameters
    ----------
    seed : int or None, default 1
        The same seed gives the same ratings.
    patients : int, default 50
        At least 5.
    items : int, default 20
        At least 4.
    raters : int, default 10
        At least 2.
    raters_per_patient : int, optional
        At least 2. By default, all raters rate all patients.

    Returns
    -------
    Simulation
        The ratings and the true parameter values. The columns are patient, item, rater, rating, construct (of the
        item), offence (of the patient) and role (of the rater).

    Examples
    --------
    >>> ratings = cct.example_ward().ratings
    """
    per_patient = raters if raters_per_patient is None else raters_per_patient
    if patients < len(OFFENCE_EFFECTS) or items <= len(CONSTRUCTS) or per_patient < 2:
        raise DataError("The ward needs at least 5 patients, 4 items and 2 raters per patient.")
    model = extended_ltrm("construct", "offence", "role", priors={"loading": LOADINGS})
    design = _build_example_design(patients, items, raters, per_patient)
    return model.simulate(design, seed=seed, parameters=POPULATION)


def _build_example_design(patients: int, items: int, raters: int, raters_per_patient: int) -> Ratings:
    def build_table(name: str, count: int, **covariates: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(covariates, index=pd.Index(build_numbered_labels(name[0].upper(), count), name=name))

    return sparse_design(
        build_table("patient", patients, offence=np.resize(list(OFFENCE_EFFECTS), patients)),
        build_table("item", items, construct=np.sort(np.resize(CONSTRUCTS, items))),
        build_table("rater", raters, role=np.resize(ROLES, raters)),
        raters_per_subject=raters_per_patient,
    )
