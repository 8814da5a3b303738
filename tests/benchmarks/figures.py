"""The metrics that each implementation prints, as one line of JSON."""

import json

import arviz as az


def print_measurements(draws, seconds, divergences):
    metrics = {
        "seconds": round(seconds, 1),
        "min_ess": round(min(float(x.min()) for x in az.ess(draws).values())),
        "max_rhat": round(max(float(x.max()) for x in az.rhat(draws).values()), 3),
        "divergences": int(divergences),
        "draws": draws.sizes["chain"] * draws.sizes["draw"],
    }
    print(json.dumps(metrics))
