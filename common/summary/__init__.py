"""The fields of `summary.json`, declared once for its writers, its readers and the manual.

`RunFolder.summary_as` loads one. After changing a field, run `python -m common.summary.reference`.
"""
