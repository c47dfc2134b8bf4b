"""The training stages.

A stage's cache key covers every module that its own module imports, so stages have separate
modules: an edit to a late stage then leaves the results of the earlier ones valid.
"""
