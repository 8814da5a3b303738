"""Many more random combinations of components than the ordinary tests have time for."""

import pytest

from tests import component_combinations


@pytest.mark.parametrize("first", range(10, 250, 20))
def test_every_valid_combination_supports_every_operation(first, tmp_path):
    for seed in range(first, first + 20):
        component_combinations.check_combination(seed, tmp_path)
