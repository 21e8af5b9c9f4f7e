"""A/B tests: splits a model's traffic among versions, and reports what each share earned.

Each side of a test is an arm. `counting.py` reads the arms' totals from the event log,
`statistics.py` compares them, and `report.py` names the winner.
"""
