import numpy as np
import pytensor
import pytest
import xarray as xr
from pymc.pytensorf import compile as compile_with_rngs

import ccttools as cct
from ccttools.graph.evaluation import UNCOMPILED
from ccttools.graph.labelling import build_labelled_dataset
from ccttools.posterior.metadata import Record


@pytest.fixture(scope="session")
def example_checks(example_fit):
    return example_fit.check()


@pytest.fixture(scope="session")
def fit_factory():
    """A factory of fits whose draws repeat `parameters`, or come from the priors. It compiles nothing."""

    def build_fit(model, ratings, parameters=None, draws=100):
        graph = model.build_graph(model.build_design(ratings))
        if parameters is None:
            with pytensor.config.change_flags(cxx=""):
                outputs = [variable.value for variable in graph.variables.values()]
                draw = compile_with_rngs([], outputs, random_seed=1, mode=UNCOMPILED)
            columns = zip(*([np.array(value) for value in draw()] for _ in range(draws)), strict=True)
            values = {name: np.array(column)[None] for name, column in zip(graph.variables, columns, strict=True)}
        else:
            values = {name: np.broadcast_to(v.values, (1, draws, *v.shape)) for name, v in parameters.items()}
        groups = {
            "posterior": build_labelled_dataset(graph, values, ("chain", "draw")),
            "optimization": xr.Dataset({"loss": ("step", np.linspace(2, 1, 50))}),
        }
        settings = {"family": "meanfield", "settled": True}
        record = Record("advi", 1, settings, None, graph.design.choices, [], [], "", {}, 0.0)
        kept = ratings.keep_columns(sorted(graph.design.columns_used))
        return cct.Fit(model, kept, xr.DataTree.from_dict(groups), record)

    return build_fit
