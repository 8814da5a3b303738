"""Reading, checking and describing ratings."""

from ccttools.data.audit import Audit
from ccttools.data.ratings import Ratings
from ccttools.data.rows import Rows

__all__ = ["Audit", "Ratings", "Rows"]
