"""A list of kernel calls, written once for a shape and run at every step.

Calling each kernel from Python would be slow, since the kernels' data pushes the interpreter out of
the CPU's cache. So the calls are laid out in memory, and C runs through them. A program refers to its
arrays by name, and they get their addresses when it is bound.
"""

import ctypes
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from groklab.kernels.library import Library, packed

LINE = 16  # numbers in a line of the cache


class Address(NamedTuple):
    """A place within a tensor that the caller names or, if `base` is a number, in the program's memory."""

    base: Hashable
    offset: int = 0  # in fp32 numbers


class Array(NamedTuple):
    """A `Matrix` of c/rows.h. `down` and `right` are the steps to the next row and column."""

    address: Address | None
    rows: int
    columns: int
    down: int
    right: int = 1

    @classmethod
    def named(cls, name: Hashable, rows: int, columns: int) -> "Array":
        return cls(Address(name), rows, columns, columns)

    @property
    def T(self) -> "Array":
        return Array(self.address, self.columns, self.rows, self.right, self.down)

    def part(self, start: int, rows: int | None = None) -> "Array":
        assert self.address
        address = Address(self.address.base, self.address.offset + start * self.down)
        return self._replace(address=address, rows=self.rows - start if rows is None else rows)

    def split(self, *sizes: int) -> list["Array"]:
        return [self.part(sum(sizes[:i]), size) for i, size in enumerate(sizes)]

    def split_columns(self, *sizes: int) -> list["Array"]:
        return [part.T for part in self.T.split(*sizes)]

    def for_all(self) -> "Array":
        """Its first row, standing for every row."""
        return self._replace(down=0)


ABSENT = Array(None, 0, 0, 0)
Field = Address | float | None


class Program:
    """Its stages, such as a forward and a backward pass, are run one at a time and share memory."""

    def __init__(self, library: Library) -> None:
        self.library, self.calls = library, 0
        self.stages: list[list[Field]] = [[]]
        self.sizes: list[int] = []  # of each array that is the program's, by its base
        self.lives: dict[int, range] = {}  # from the first call that uses it to the last

    def array(self, rows: int, columns: int) -> Array:
        """Each of its rows starts a line of the cache."""
        down = columns + -columns % LINE
        self.sizes.append(rows * down)
        return Array(Address(len(self.sizes) - 1), rows, columns, down)

    def like(self, array: Array) -> Array:
        return self.array(array.rows, array.columns)

    def call(self, kernel: str, *arguments: Array | Field) -> None:
        """The arguments are the fields of the kernel's struct."""
        fields = [f for each in arguments for f in (each if isinstance(each, Array) else [each])]
        address = ctypes.cast(getattr(self.library.c, kernel), ctypes.c_void_p).value
        self.stages[-1] += [address, 2 + len(fields), *fields]
        self.calls += 1
        for field in fields:
            if isinstance(field, Address) and isinstance(field.base, int):
                born = self.lives[field.base].start if field.base in self.lives else self.calls
                self.lives[field.base] = range(born, self.calls + 1)

    def next_stage(self) -> None:
        self.stages.append([])

    @cached_property
    def _places(self) -> dict[int, int]:
        """Where each array lies in the memory: at the lowest place that is free at its first use."""
        places: dict[int, int] = {}
        for base, life in self.lives.items():
            place = 0
            for other in sorted(places, key=places.__getitem__):
                if life.start in self.lives[other] and places[other] < place + self.sizes[base]:
                    place = max(place, places[other] + self.sizes[other])
            places[base] = place
        return places

    @property
    def memory(self) -> int:
        """How many fp32 numbers of working memory it needs."""
        return max((place + self.sizes[base] for base, place in self._places.items()), default=0)

    @cached_property
    def _linked(self) -> list[tuple[np.ndarray, np.ndarray, list[Hashable]]]:
        """For each stage: its words, which address each word counts from, and the named tensors.

        Address 0 is zero, 1 is the memory's, and the others are the tensors'.
        """
        linked = []
        for fields in self.stages:
            constants: list[float | None] = []
            starts, names = np.zeros(len(fields), int), dict[Hashable, int]()
            for i, field in enumerate(fields):
                if not isinstance(field, Address):
                    constants.append(field)
                elif isinstance(field.base, int):
                    constants.append(4 * (self._places[field.base] + field.offset))
                    starts[i] = 1
                else:
                    constants.append(4 * field.offset)
                    starts[i] = names.setdefault(field.base, 2 + len(names))
            linked.append((np.frombuffer(packed(*constants), np.int64), starts, list(names)))
        return linked

    def bound(
        self, stage: int, memory: Tensor, tensors: Mapping[Hashable, Tensor]
    ) -> Callable[[], None]:
        """A stage of the finished program, to be run while the tensors stay where they are."""
        constants, starts, names = self._linked[stage]
        addresses = [0, memory.data_ptr(), *(tensors[name].data_ptr() for name in names)]
        words = constants + np.array(addresses)[starts]
        start, run = words.ctypes.data, self.library.c.run

        def run_stage(_alive: object = (words, memory, tensors)) -> None:
            run(start, start + words.nbytes)

        return run_stage
