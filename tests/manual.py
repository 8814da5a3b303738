"""Runs the code of the README and the manual as written, but with short ADVI fits."""

import re
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ccttools as cct

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))
# These need little beyond the README's model. All other pages, and any new one, run in tests/validation.
QUICK_PAGES = {"components", "data", "fitting", "limits", "models", "results", "start"}


def extract_code_blocks(page, language):
    """Return each block's code, padded with empty lines so that a traceback has the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    matches = re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in matches]


def parametrize_pages(quick):
    pages = [page for page in PAGES if extract_code_blocks(page, "python") and (page.stem in QUICK_PAGES) == quick]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def run_page(page, namespace, directory):
    """Run the page's blocks in order in `directory`, on a copy of `namespace`, and return that copy."""
    namespace = dict(namespace)
    with chdir(directory), use_short_fits():
        for block in extract_code_blocks(page, "python"):
            exec(compile(block, page, "exec"), namespace)
    return namespace


def run_readme(directory):
    """Return the namespace that every page starts from, and write the pages' input files to `directory`."""
    write_input_files(directory)
    namespace = run_page(README, {}, directory)
    return namespace | {"model": namespace["fit"].model}


def override_options(patch, owner, name, **options):
    function = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **kwargs: function(*args, **kwargs | options))


@contextmanager
def use_short_fits():
    with pytest.MonkeyPatch.context() as patch:
        override_options(patch, cct.Model, "fit", method="advi", draws=200, tune=None, target_accept=None)
        yield


def write_input_files(directory):
    rng = np.random.default_rng(0)
    cct.example_ward(patients=10, items=4, raters=2).ratings.to_frame().to_csv(directory / "long.csv", index=False)

    trait = rng.normal(0, 2, (60, 1))
    wide = pd.DataFrame(1 + np.digitize(trait + rng.logistic(size=(60, 10)), [-3, -1, 1, 3]))
    wide.rename(columns=lambda k: f"PolConsp{k + 1}").to_csv(directory / "conspiracies.csv", index=False)
    essays = pd.DataFrame({"student": np.arange(60) // 2, "rater": np.arange(60) % 3, "k1": wide[0], "k2": wide[1]})
    essays.to_excel(directory / "wide.xlsx", index=False)

    def draw_ratings(truth, names, cuts):
        return {name: np.digitize(truth + rng.logistic(size=truth.size), cuts) for name in names}

    student, position = np.indices((60, 2)).reshape(2, -1)
    marks = draw_ratings(trait[student, 0], ["style", "organization", "conventions", "sentences"], [-2, 0, 2])
    marks = pd.DataFrame({"student": student, "rater": (student + position) % 4, **marks})
    marks.to_csv(directory / "essays.csv", index=False)

    prompt, system, rater = np.indices((15, 4, 4)).reshape(3, -1)
    scores = draw_ratings(trait[4 * prompt + system, 0] + system, ["coherence", "fluency", "relevance"], [-2, 0, 2, 4])
    names = np.array(["expert 1", "expert 2", "judge 1", "judge 2"])[rater]
    scores = pd.DataFrame({"prompt": prompt, "system": system, "rater": names, **scores})
    scores["log_length"] = np.log(50 + (4 * prompt + system) % 7 * 20)
    scores[(rater > 1) | ((prompt + system) % 3 == 0)].to_csv(directory / "answers-rated.csv", index=False)

    question, informant = np.indices((20, 12)).reshape(2, -1)
    answer = np.where(rng.random(question.size) < 0.7, question % 3, rng.integers(3, size=question.size))
    answers = {"question": [f"q{k + 1}" for k in question], "informant": informant}
    answers["rating"] = np.array(["cat", "dog", "fox"])[answer]
    pd.DataFrame(answers).to_csv(directory / "answers.csv", index=False)
