"""Runs Lakebed beside its peers, checks every answer, and reports ratios of times."""
