"""Sufficient statistics that add field by field, so any number of workers can accumulate them."""

from operator import add
from typing import Self


class AdditiveStatistics:
    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))
