"""Verdicts that hold at every look, under moving allocation and moving rates; and an experiment's health.

From Python, use `ledger.Ledger` and `summary.summarise`. Compiled loops use `pairs.Pairs` and `conclude`.
"""
