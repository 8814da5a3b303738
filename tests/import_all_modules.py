"""Import every module of ccttools. `.ci/run` also runs this file against an installed wheel."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec

import ccttools

OPTIONAL_DEPENDENCIES = {"ccttools.likelihood.jax_dispatch": "jax"}


def import_all_modules():
    names = [module.name for module in pkgutil.walk_packages(ccttools.__path__, "ccttools.")]
    return [import_module(name) for name in names if find_spec(OPTIONAL_DEPENDENCIES.get(name, "ccttools"))]


if __name__ == "__main__":
    print(f"Imported {len(import_all_modules())} modules from {ccttools.__path__[0]}.")
