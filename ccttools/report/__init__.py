"""One self-contained HTML file about a fit, for a reader who knows no statistics."""

from ccttools.report.page import render_report, write_rater_page, write_report, write_subject_page

__all__ = ["render_report", "write_rater_page", "write_report", "write_subject_page"]
