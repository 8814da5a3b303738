"""Reference values that stored fits of formats 2 and 3 must reproduce."""

from contextlib import suppress
from pathlib import Path

import ccttools as cct

DATA_DIRECTORY = Path(__file__).parent
TABLES = ("scores", "consensus", "cultures", "raters", "items", "effects", "population", "reliability")


def extract_table_values(fit):
    """Return the first values of each table that `fit` supports, and of its predictions for the fitted ratings."""
    tables = {}
    for name in TABLES:
        with suppress(cct.ModelError):
            tables[name] = getattr(fit, name)()
    if len(fit.ratings) and "cultures" not in tables:  # a culture is drawn at random
        tables["predict"] = fit.predict(fit.ratings).iloc[:, :1]
    return {
        name: t.select_dtypes("floating").head(8).fillna(0).to_numpy().ravel().round(6).tolist()
        for name, t in tables.items()
    }
