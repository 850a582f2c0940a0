"""From a policy's probabilities to one arm: mix in the floor, then draw."""

import math
from typing import Any

from manyarms.core.arrays import Arms, Floats
from manyarms.core.jit import helper, if_method, outlined, signed, vectorised
from manyarms.core.policy import Policy
from manyarms.core.random import below, branch, uniform

# Scores this close, in proportion, are tied: the same rewards added in another order round differently.
_TIE = 1e-12


@helper
def weigh(policy: Policy, context: Floats, eligible: Arms, floor: float, out: Floats) -> None:
    """The policy's probabilities with the floor mixed in: what is drawn from, and what is logged."""
    policy.weigh(context, eligible, out)
    if floor > 0.0:
        mix_evenly(out, floor)


def _weigh_batch(
    policy: Policy, context: Floats, eligible: Arms, pending: Floats, decisions: float, out: Floats
) -> None:
    policy.weigh(context, eligible, out)


@if_method("spread", otherwise=_weigh_batch)
def spread(
    policy: Any, context: Floats, eligible: Arms, pending: Floats, decisions: float, out: Floats
) -> None:
    """The policy's probabilities for a batch of decisions that it will not learn from one by one."""
    policy.spread(context, eligible, pending, decisions, out)


@helper
def mix_evenly(probabilities: Floats, share: float) -> None:
    """Spread `share` of the traffic evenly."""
    even = share / len(probabilities)
    for place in range(len(probabilities)):
        probabilities[place] = min((1.0 - share) * probabilities[place] + even, 1.0)


@helper
def pick(probabilities: Floats, key: int) -> int:
    """A position drawn with these probabilities."""
    draw, cumulative, place = uniform(key), 0.0, 0
    # Counting is faster than stopping at the answer, since the processor cannot guess where that is.
    for probability in probabilities[:-1]:
        cumulative += probability
        place += cumulative <= draw
    # Rounding can leave the sum just under the draw.
    while place > 0 and probabilities[place] == 0.0:
        place -= 1
    return place


@helper
def decide(
    policy: Policy, context: Floats, eligible: Arms, floor: float, scratch: Floats, key: int
) -> tuple[int, float]:
    """An arm and its probability. `scratch` has one entry per eligible arm."""
    weigh(policy, context, eligible, floor, scratch)
    place = pick(scratch, key)
    return signed(eligible[place]), scratch[place]


@if_method("draw", otherwise=decide)
def choose(
    policy: Any, context: Floats, eligible: Arms, floor: float, scratch: Floats, key: int
) -> tuple[int, float]:
    """Like `decide`, but by the policy's direct draw if it has one. The probability is then NaN."""
    # Draws branch their key by numbers from 0 up, so negative ones are apart from them all.
    if floor > 0.0 and uniform(branch(key, -2)) < floor:
        return signed(eligible[below(branch(key, -3), len(eligible))]), math.nan
    return signed(policy.draw(context, eligible, scratch, key)), math.nan


@helper
def normalise(weights: Floats) -> None:
    total = 0.0
    for weight in weights:
        total += weight
    scale = 1.0 / total
    for place in range(len(weights)):
        # A lone weight times its own reciprocal can round to just under 1.
        weights[place] = 1.0 if weights[place] == total else weights[place] * scale


@helper
def fill(out: Floats, value: float) -> None:
    for place in range(len(out)):
        out[place] = value


@helper
def tie_level(best: float) -> float:
    """The lowest score that ties with `best`."""
    return best * (1.0 - math.copysign(_TIE, best))


@vectorised
def highest(scores: Floats) -> float:
    best = -math.inf
    for place in range(len(scores)):
        best = scores[place] if scores[place] > best else best
    return best


@outlined
def share_among_best(scores: Floats) -> None:
    """Turn scores into probabilities: all to the highest, split evenly among ties."""
    level = tie_level(highest(scores))
    for place in range(len(scores)):
        scores[place] = 1.0 if scores[place] >= level else 0.0
    normalise(scores)


@helper
def top_two(scores: Floats) -> tuple[int, float, float]:
    """The position of the highest score, that score, and the next highest."""
    leader, best, second = 0, -math.inf, -math.inf
    for place in range(len(scores)):
        score = scores[place]
        second = max(second, min(score, best))
        leader = place if score > best else leader
        best = max(best, score)
    return leader, best, second


@helper
def pick_best(scores: Floats, key: int) -> int:
    """A position drawn as `share_among_best` would have it."""
    level, ties, places = tie_level(highest(scores)), 0, 0
    for place in range(len(scores)):
        tied = scores[place] >= level
        ties += tied
        places += tied * place
    if ties == 1:
        return places
    skipped = below(key, ties)
    for place in range(len(scores)):
        skipped -= scores[place] >= level
        if skipped < 0:
            return place
    return 0
