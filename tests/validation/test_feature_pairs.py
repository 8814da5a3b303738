"""Every accepted pair of features supports every operation. Nothing is compiled."""

import pytensor
import pytest

from tests import feature_pairs


@pytest.mark.parametrize("pair", feature_pairs.list_accepted_pairs(), ids=" + ".join)
def test_pair_supports_every_operation(pair, tmp_path):
    with pytensor.config.change_flags(cxx=""):
        feature_pairs.check_operations(pair, tmp_path)
