"""Grades a student's answer. A check never raises, so "Run All" continues after an unsolved exercise."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphcl_lab.widgets.markup import tag

type Check = Callable[[Any], object]  # truthy for a correct answer
EXERCISES: dict[str, tuple[Check, str, str]] = {}  # (check, hint, explanation of the correct answer)


@dataclass(frozen=True)
class Feedback:
    is_correct: bool
    text: str

    def __bool__(self) -> bool:
        return self.is_correct

    def __repr__(self) -> str:
        return f"{'Right' if self.is_correct else 'Not yet'}: {self.text}"

    def _repr_html_(self) -> str:
        color = "#0b7a75" if self.is_correct else "#aeb7c4"
        return str(tag("div", "", repr(self), style=f"border-left:4px solid {color};padding:6px 12px"))


def check(exercise: str, answer: object) -> Feedback:
    """Report whether `answer` solves an exercise of the course, such as "2.1"."""
    if exercise not in EXERCISES:
        names = ", ".join(sorted(EXERCISES, key=float))
        raise ValueError(f"There is no exercise {exercise!r}. The course has {names}.")
    check_answer, hint, explanation = EXERCISES[exercise]
    try:
        is_correct = answer is not ... and bool(check_answer(answer))
    except _BlankAnswerError:
        is_correct = False
    except Exception as error:
        return Feedback(False, f"trying your answer gave {type(error).__name__}: {error}. Hint: {hint}")
    return Feedback(is_correct, explanation if is_correct else hint)


class _BlankAnswerError(Exception):
    """The student's function returned None or `...`."""


def require_answer[T](value: T) -> T:
    if value is None or value is ...:
        raise _BlankAnswerError
    return value


def register_exercise(name: str, hint: str, explanation: str) -> Callable[[Check], Check]:
    def register(check_answer: Check) -> Check:
        EXERCISES[name] = (check_answer, hint, explanation)
        return check_answer

    return register


def is_close(actual: ArrayLike, expected: ArrayLike, tolerance: float = 1e-4) -> bool:
    has_shape = np.shape(require_answer(actual)) == np.shape(expected)
    return has_shape and np.allclose(actual, expected, rtol=0, atol=tolerance)


def matches_reference(function: Callable, reference: Callable, *cases: tuple, tolerance: float = 1e-4) -> bool:
    """Whether both return the same for the arguments of each of `cases`. `function` may modify its copy of them."""
    return all(is_close(function(*deepcopy(case)), reference(*case), tolerance) for case in cases)


def sample_normal(*shape: int) -> np.ndarray:
    """Return float32 values that depend only on `shape`."""
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
