"""All the partitions of some rows, and the ways to send work to them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

Stage = TypeVar("Stage", covariant=True)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Partitions(ABC, Generic[Stage]):
    """The training partitions or the held-out ones, wherever they are.

    A cluster sends each function and its arguments to every worker, so they must pickle, and must
    not be as long as the rows.
    """

    @abstractmethod
    def map(
        self,
        function: Callable[Concatenate[Stage, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Result]:
        """function(partition, *args) for each partition, in the order of the rows."""

    @abstractmethod
    def reduce(
        self,
        combine: Callable[[Any, Any], Any],
        function: Callable[Concatenate[Stage, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Those results combined, in any order. A cluster's workers combine them themselves."""

    @abstractmethod
    def apply(
        self,
        function: Callable[Concatenate[Stage, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> "Partitions[Result]":
        """The results as new partitions, which stay where the rows are. These are unchanged."""

    def sum(
        self,
        function: Callable[Concatenate[Stage, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """The sum of the results, which must be exact for the order not to matter."""
        return self.reduce(operator.add, function, *args, **kwargs)

    def in_one_piece(
        self,
        function: Callable[Concatenate[Stage, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Take a step that needs every row at once, as sorting by time and a splitter do.

        The rows must be one partition, so a fit on a cluster refuses what would lead here.
        """
        (result,) = self.map(function, *args, **kwargs)
        return result


class LocalPartitions(Partitions[Any]):
    """Partitions in this process. A fit on one machine has just one."""

    def __init__(self, *partitions: Any) -> None:
        self.partitions = partitions

    def map(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> list[Result]:
        return [function(partition, *args, **kwargs) for partition in self.partitions]

    def reduce(
        self,
        combine: Callable[[Any, Any], Any],
        function: Callable[..., Result],
        *args: Any,
        **kwargs: Any,
    ) -> Result:
        return functools.reduce(combine, self.map(function, *args, **kwargs))

    def apply(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "LocalPartitions":
        return LocalPartitions(*self.map(function, *args, **kwargs))


def in_process(partitions: Partitions[Stage]) -> list[Stage]:
    """The partitions themselves, which must be local ones."""
    assert isinstance(partitions, LocalPartitions)
    return list(partitions.partitions)
