"""The search's constants, fitted together to the cost of trees on data of many shapes. No bound rests on them."""

from __future__ import annotations

from typing import NamedTuple


class Tuning(NamedTuple):
    noise: float = 0.12  # on each coordinate of the vectors, at the start of a node
    weight_step: float = 2.2
    least_share: float = 0.26  # added to b in a weight's curvature
    own_stiffness: float = 0.8  # A vector's curvature is this much of its own stiffness,
    mean_stiffness: float = 0.2  # this much of the mean,
    least_stiffness: float = 0.005  # and this much of the mean squared weight.
    momentum: float = 0.21
    count_penalty: float = 1.25
    count_step: float = 0.48
    choice_lag: float = 0.1  # how fast the caps follow the lightest choice
    fewest_steps: float = 4.0
    most_steps: float = 150.0
    hope: float = 60.0  # Split once the value, with this many more gains like the weights' last,
    despair: float = 0.01  # is this many doubts below 0.
    caution: float = 0.45  # Try a witness once the value is this many doubts above 0,
    caution_growth: float = 1.75  # and this many times more after a failure.
    relapse: float = 1.6  # Shorten the steps when the doubt grows this much.
    recovery: float = 1.1  # Lengthen them again at each split.
    stiffness_offset: float = 0.012  # The rest shape the score of a block to split on.
    multiplier_offset: float = 0.13
    ties_offset: float = 0.006
    tilt: float = 0.5


TUNING = Tuning()
