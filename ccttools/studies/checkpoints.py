"""Checkpoints: completed replications, stored in a directory as JSON with the settings that produced them."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ccttools.simulation.simulation import create_rng
from ccttools.studies.workers import Workers
from ccttools.utils.errors import ModelError
from ccttools.utils.files import write_file

type CheckpointDirectory = str | PathLike[str] | None
type ReplicationKey = tuple[int, int]  # (design index, replication index), both from 1
type Replication = Callable[[np.random.Generator, int], dict[str, Any]]  # takes (rng, cores)

SETTINGS_FILE = "settings.json"


class CheckpointStore:
    """Stores replications in `directory`, unless it is None. If `seed` is None, the saved seed is used."""

    def __init__(
        self, directory: CheckpointDirectory, seed: int | None, describe_settings: Callable[[], dict[str, Any]]
    ) -> None:
        random_seed = int(create_rng(seed).integers(2**31))
        self.seed = random_seed if seed is None else int(seed)
        self.directory = None if directory is None else Path(directory).expanduser()
        if self.directory is None:
            return
        settings = _normalize_json(
            {"version of ccttools": version("ccttools"), **describe_settings(), "seed": self.seed}
        )
        if (self.directory / SETTINGS_FILE).exists():
            saved = _read_json(self.directory / SETTINGS_FILE)
            if "version of ccttools" not in saved:
                raise ModelError(
                    f"{self.directory / SETTINGS_FILE} was not written by a study. Name a new or empty folder=."
                )
            if seed is None:
                self.seed = settings["seed"] = saved.get("seed", random_seed)
            if changed := [name for name in settings | saved if settings.get(name) != saved.get(name)]:
                raise ModelError(
                    f"{directory} holds a study with other settings: {', '.join(changed)}. Restore them to resume it, "
                    "or name another folder."
                )
        elif self.directory.exists() and (not self.directory.is_dir() or any(self.directory.glob("[!.]*"))):
            raise ModelError(f"{directory} is in use, and holds no study. Name a new or empty folder.")
        else:
            self.directory.mkdir(parents=True, exist_ok=True)
            _write_json(self.directory / SETTINGS_FILE, settings)

    def run_replications(
        self, replications: Mapping[ReplicationKey, Replication], workers: Workers, title: str, progress: bool
    ) -> dict[ReplicationKey, dict[str, Any]]:
        """Return the results of `replications` in their order, and run only those without a checkpoint."""
        paths = {(d, r): self.directory / f"design-{d}-replication-{r}.json" for d, r in replications if self.directory}
        results = {key: _read_json(path) for key, path in paths.items() if path.exists()}
        cores = workers.compute_cores_per_fit(len(replications) - len(results))
        tasks = {
            key: partial(run, np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key)), cores)
            for key, run in replications.items()
            if key not in results
        }
        with closing(workers.run_tasks(tasks, title, progress)) as finished:
            for key, result in finished:
                results[key] = _normalize_json(result)
                if key in paths:
                    _write_json(paths[key], results[key])
        return {key: results[key] for key in replications}


def _normalize_json(content: dict[str, Any]) -> dict[str, Any]:
    """Convert `content` to built-in types by a JSON round trip, so that it equals a loaded checkpoint."""
    return json.loads(json.dumps(content, default=lambda value: value.tolist()))


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, json.dumps(content).encode())


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise ModelError(f"{path} is damaged, or is no part of a study. Move it out of the folder.")
    return content
