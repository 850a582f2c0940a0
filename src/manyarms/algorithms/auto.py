"""The default algorithm."""

from manyarms.algorithms.common import Learning
from manyarms.algorithms.posterior_sampling import PosteriorSampling
from manyarms.core.policy import Policy
from manyarms.models.chance_of_best import new_quadrature
from manyarms.models.means import new_means
from manyarms.models.pooled import new_pooled_beliefs


class Auto(Learning):
    """Thompson sampling made for websites. It needs no settings, and takes rewards of any size or sign.

    >>> import manyarms as ma
    >>> bandit = ma.Bandit(["a", "b"])
    >>> bandit.update_many(["a", "b"] * 50, [0, 1] * 50)
    >>> bandit.probabilities()["b"] > 0.99
    True
    """

    id = "auto"

    def start(self, arms: int) -> Policy:
        return PosteriorSampling(new_pooled_beliefs(new_means(arms, self.half_life)), new_quadrature(arms))
