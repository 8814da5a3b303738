import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import pytest

from tests.plots.edge_cases import ACCENTED, get_edge_case_fit

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--enable-logging=stderr", "--window-size=800,600"),
    # Chromium does not start as root with its sandbox.
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="There is no chromium on PATH.")


@pytest.fixture(scope="module")
def browser_process(report_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    driver_script = Path(__file__).with_name("reader.js").read_text()
    page = directory / "page.html"
    script = f"<script>console.log('console output is captured');{driver_script}</script></body>"
    page.write_text(report_path.read_text(encoding="utf-8").replace("</body>", script), encoding="utf-8")
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={directory / 'profile'}", "--dump-dom", page.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True)


@pytest.fixture(scope="module")
def observed(browser_process):
    return json.loads(unescape(re.search(r"<output>(\{.*)</output>", browser_process.stdout)[1]))


def test_it_opens_with_no_console_error_and_all_images(browser_process, observed):
    (message,) = [line for line in browser_process.stderr.splitlines() if ":CONSOLE" in line]
    assert "console output is captured" in message
    assert len(observed["images"]) > 10
    assert all(observed["images"])
    assert not observed["overflows"]


def test_sorting_takes_all_rows_and_negative_numbers(observed):
    points = sorted(float(f"{value:.2f}") for value in get_edge_case_fit().scores()["points"])
    assert points[0] < 0
    assert observed["ascending"] == points[:20]
    assert observed["descending"] == points[::-1]
    assert observed["raters"][0].endswith("lower")
    assert observed["raters"][-1].endswith("higher")


def test_filters_match_every_word_whatever_its_case_or_accents(observed):
    assert observed["filtered"] == [["p0012"], ["c1"]]
    assert observed["partial"] == 10 * 3
    assert observed["accented"] == [ACCENTED]


def test_printing_shows_more_rows_than_the_screen(observed):
    assert (observed["first"], observed["printed"], observed["afterPrinting"]) == (20, 75, 20)
