"""Connected components of scoring units (subjects or visits) that are linked by shared raters."""

import numpy as np

from ccttools.data.audit import find_connected_components
from ccttools.data.facet import Facet
from ccttools.design.design import Design

FITTED_COMPONENT = -1


def find_unit_components(design: Design, is_fitted_rater: np.ndarray | None = None) -> np.ndarray:
    """Return each scoring unit's connected component. All that contain a fitted rater are FITTED_COMPONENT."""
    units = Facet(design.get_levels(design.scoring_unit), design.compute_index(design.scoring_unit))
    active, codes = np.unique(design.compute_index("rater"), return_inverse=True)  # a rater may have no ratings
    unit_components, rater_components = find_connected_components(
        units, Facet(design.get_levels("rater")[active], codes)
    )
    if is_fitted_rater is None:
        return unit_components
    is_linked = np.isin(unit_components, rater_components[is_fitted_rater[active]])
    return np.where(is_linked, FITTED_COMPONENT, unit_components)
