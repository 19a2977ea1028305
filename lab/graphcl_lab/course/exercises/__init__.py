"""The exercises of the course. Importing a module registers its checks."""

from graphcl_lab.course.exercises import experiments, foundations, methods
from graphcl_lab.course.exercises.grading import EXERCISES, Feedback, check

__all__ = ["EXERCISES", "Feedback", "check", "experiments", "foundations", "methods"]
