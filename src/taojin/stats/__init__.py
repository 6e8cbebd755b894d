"""Summaries, contingency tables and binning that several algorithms share."""
