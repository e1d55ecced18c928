"""Lessons from a stream's past. They are fitted, so this runs in `streamdet accept` or in a `child` process.

`gathering` finds the windows that an operator means, `preview` says what they would do, and `book` stores the
lesson and the models that follow from it. The daemon only reads those, in `learning/taught.py`.
"""
