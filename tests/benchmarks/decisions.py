"""CPU seconds of the decision tables, each from an empty cache: python -m tests.benchmarks.decisions [RATING_COUNT]

The times do not depend on the values of the draws, so these come from the priors.
"""

import sys
from dataclasses import replace

import ccttools as cct
from tests.benchmarks.agreement_and_suggestion import DRAW_COUNT, print_seconds, simulate_ratings
from tests.unsampled import build_prior_fit

NEW_SUBJECT_COUNT = 100


def main(rating_counts):
    for rating_count in rating_counts:
        print(f"{rating_count:,} ratings")
        ratings = simulate_ratings(rating_count)
        fit = build_prior_fit(cct.default_model(ratings, groups=["school"]), ratings, DRAW_COUNT)
        print_seconds("summarize_raters", replace(fit, cache={}).summarize_raters)
        table = ratings.to_frame().query(f"subject < {NEW_SUBJECT_COUNT}")
        new_ratings = table.assign(subject=table["subject"] + rating_count)
        for name in ("first", "second"):
            print_seconds(
                f"summarize_raters of {len(table)} new ratings, {name} call", fit.summarize_raters, new_ratings
            )
        print_seconds("classify_subjects, with the points", fit.classify_subjects, [2, 3])
        print_seconds("summarize_classification", fit.summarize_classification, [2, 3])
        print_seconds("rank_groups", fit.rank_groups, "school", population=True)
        print_seconds("compare_groups", fit.compare_groups, "school", 0, 1, population=True)
        print_seconds("draw_ranking", fit.plot.draw_ranking, "school")
        print_seconds("draw_wright_map", fit.plot.draw_wright_map)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [30_000, 300_000])
