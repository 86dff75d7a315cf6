"""Judging a fitted task: scores, intervals, mistakes, suggestions and reports. Nothing here needs torch."""
