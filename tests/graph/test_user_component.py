"""A rater effect written outside the package, as in docs/components.md."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import ccttools as cct


class Fatigue(cct.RaterEffect):
    """Each rater drifts up or down as the day goes on."""

    column: str = "hours"
    default_priors: ClassVar = {"fatigue_sd": cct.Prior("HalfNormal", sigma=1)}

    def build(self, graph):
        slope = graph.varying("fatigue", "rater", sd=graph.parameter("fatigue_sd", positive=True))
        return cct.Term("location", graph.per_rating(slope, "rater") * graph.covariate(self.column), "rating")


def test_a_user_component_fits_predicts_tabulates_saves_and_loads(tmp_path):
    rng = np.random.default_rng(1)
    item, rater = np.indices((150, 8)).reshape(2, -1)
    slope, hours = np.linspace(-1.5, 1.5, 8), rng.normal(size=item.size)
    latent = rng.normal(0, 1.5, 150)[item] + slope[rater] * hours + rng.logistic(size=item.size)
    rating = 1 + (latent[:, None] > np.log([1 / 3, 1, 3])).sum(1)
    table = pd.DataFrame({"item": item, "rater": rater, "rating": rating, "late": hours})
    model = cct.Model(cct.Independent(), cct.FixedThresholds(), [Fatigue("late")])
    fit = model.fit(cct.Ratings.from_long(table, item="item", rater="rater"), seed=1, progress=False)

    raters = fit.raters()
    assert fit.converged
    assert set(raters["parameter"]) == {"fatigue"}
    assert (np.abs(raters["mean"] - slope) < 3 * raters["sd"]).all()
    rows = pd.DataFrame({"item": 0, "rater": [7, 7, 99, 99], "late": [-2.0, 2.0, -2.0, 2.0]})
    expected = fit.predict(rows) @ np.arange(1, 5)
    assert expected[1] - expected[0] > 1 > 0.2 > abs(expected[3] - expected[2])

    fit.save(tmp_path / "fit.nc")
    with_class, without_class = cct.load(tmp_path / "fit.nc", components=[Fatigue]), cct.load(tmp_path / "fit.nc")
    assert with_class.model == model
    pd.testing.assert_frame_equal(with_class.predict(rows), fit.predict(rows))
    for name in ("raters", "consensus", "reliability"):
        pd.testing.assert_frame_equal(getattr(without_class, name)(), getattr(fit, name)())
    with pytest.raises(cct.ModelError, match=r"components=\[Fatigue\]"):
        without_class.predict(rows)
