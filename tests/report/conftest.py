import pytest

from tests.plots.edge_cases import get_edge_case_fit


@pytest.fixture(scope="session")
def report_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    get_edge_case_fit().report(path)
    return path
