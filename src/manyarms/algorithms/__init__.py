"""The built-in algorithms. Importing one here is what registers it."""

from manyarms.algorithms.ab_test import ABTest
from manyarms.algorithms.auto import Auto
from manyarms.algorithms.epsilon_greedy import EpsilonGreedy
from manyarms.algorithms.exp3 import Exp3
from manyarms.algorithms.kl_ucb import KLUCB
from manyarms.algorithms.softmax import Softmax
from manyarms.algorithms.thompson import Thompson
from manyarms.algorithms.ucb1 import UCB1
from manyarms.algorithms.ucb1_tuned import UCB1Tuned
from manyarms.algorithms.uniform import Uniform
from manyarms.algorithms.value_weighted import ValueWeighted

__all__ = [
    "KLUCB",
    "UCB1",
    "ABTest",
    "Auto",
    "EpsilonGreedy",
    "Exp3",
    "Softmax",
    "Thompson",
    "UCB1Tuned",
    "Uniform",
    "ValueWeighted",
]
