"""Fitting: everything that is heavy, and that serving a model never imports."""
