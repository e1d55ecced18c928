"""Lessons: adding windows to a fitted model.

`examples` describes a lesson's windows, and `lessons` puts them into the model's memory. By `joining`, they
adjust the baseline's tolerances. What the baseline then does not hold gets balls of its
own from `covering`. A model that cannot judge summaries gets a further class from `extension` instead.
"""
