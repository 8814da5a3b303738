"""The directory named by --out. A command replaces or removes only files whose digests its manifest lists."""

import hashlib
import json
import operator
import os
import tempfile
from collections.abc import Buffer, Iterable, Sequence
from functools import reduce
from pathlib import Path

from ccttools.utils.errors import DataError
from ccttools.utils.files import write_file

MANIFEST = ".ccttools-manifest.json"
FIT, SCORER, REPORT = "fit.nc", "scorer.nc", "report.html"
TABLES = ("scores", "change", "raters", "items", "facets", "consensus", "cultures", "effects", "reliability")
DECISION_TABLES = ("levels", "classification", "ranking", "rater_summary", "judges")
RESULTS = (FIT, SCORER, *(f"{name}.csv" for name in TABLES + DECISION_TABLES), REPORT)


class OutputDirectory:
    """The output of one run, which may write the files in `names`.

    The constructor creates the directory, and raises DataError for any conflict that is known before sampling.
    """

    def __init__(self, path: Path, names: Sequence[str], input_paths: Iterable[Path] = ()) -> None:
        self.path, self._names = path.expanduser(), names
        self.written_names: list[str] = []
        self._previous_statuses: dict[str, os.stat_result] = {}
        try:
            if self.path.exists() and not self.path.is_dir():
                raise DataError(f"--out must be a directory, and {self.path} is a file.")
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise DataError(f"Cannot write in {self.path}: {error.strerror}. Choose another --out.") from None
        sources = [source.expanduser() for source in input_paths]
        for output_path in (self.path / name for name in names):
            if output_path.exists() and any(map(output_path.samefile, sources)):
                raise DataError(f"The results would overwrite the input file {output_path}. Choose another --out.")
        self._require_replaceable(names)

    def write_output(self, name: str, *parts: Buffer) -> None:
        """Write one file. The first call removes the previous run's files, once `parts` are on disk."""
        # Another program may have written the file during sampling.
        self._require_replaceable([name])
        digests, modes = self._read_manifest()
        obsolete_names = [] if self.written_names else [n for n in self._names if self._is_unmodified(n, digests)]
        self._previous_statuses |= {other: (self.path / other).stat() for other in obsolete_names}
        modes |= {other: status.st_mode & 0o777 for other, status in self._previous_statuses.items()}
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        # The old digest stays valid, in case the process ends before the rename.
        digests[name] = [*([_hash_file(self.path / name)] if name in obsolete_names else []), digest.hexdigest()]

        def commit_manifest() -> None:
            write_file(self.path / MANIFEST, json.dumps({"sha256": digests, "modes": modes}, indent=1).encode())
            for other in set(obsolete_names) - {name}:
                (self.path / other).unlink()

        write_file(
            self.path / name,
            *parts,
            previous_status=self._previous_statuses.get(name),
            # A new table holds the same subjects as the others, so it takes their most restrictive mode.
            creation_mode=reduce(operator.and_, modes.values(), 0o666) | 0o600,
            before_rename=commit_manifest,
        )
        self.written_names.append(name)

    def describe_outputs(self) -> str:
        return f"Wrote {', '.join(self.written_names)} in {self.path}."

    def _require_replaceable(self, names: Iterable[str]) -> None:
        digests, _ = self._read_manifest()
        existing_names = [name for name in names if (self.path / name).exists(follow_symlinks=False)]
        if conflicts := [name for name in existing_names if not self._is_unmodified(name, digests)]:
            raise DataError(
                f"Cannot replace {', '.join(conflicts)} in {self.path}: not recorded as the output of an earlier "
                "run, or modified since. Move or delete each of these files, or choose another --out."
            )

    def _is_unmodified(self, name: str, digests: dict[str, list[str]]) -> bool:
        return name in digests and (self.path / name).is_file() and _hash_file(self.path / name) in digests[name]

    def _read_manifest(self) -> tuple[dict[str, list[str]], dict[str, int]]:
        """Return the accepted digests and the last known mode of each file."""
        path = self.path / MANIFEST
        if not path.exists():
            return {}, {}
        try:
            manifest = json.loads(path.read_bytes())
            digests = {name: list(values) for name, values in manifest["sha256"].items()}
            return digests, {name: int(mode) for name, mode in manifest["modes"].items()}
        except ValueError, KeyError, TypeError, AttributeError:
            raise DataError(f"{path} is not a valid manifest. Move or delete it, or choose another --out.") from None


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
