import numpy as np

from nearkin.data.effects import Effect, standing


def plainly(pairs, effects):
    stacks = {pair: [] for pair in pairs}
    for undoer, takes in (Effect.RETURN, [Effect.LIKE]), (Effect.UNDO, list(Effect)[:3]):
        for place, (pair, effect) in enumerate(zip(pairs, effects, strict=True)):
            if undoer == Effect.RETURN and effect < Effect.RETURN:
                stacks[pair].append(place)
            earlier = [n for n in stacks[pair] if n < place and effects[n] in takes]
            if effect == undoer and earlier:
                stacks[pair].remove(earlier[-1])
    left = ([n for n in ns if effects[n] == Effect.DISLIKE] or ns for ns in stacks.values())
    return sorted(place for places in left for place in places)


def test_what_stands_is_what_a_stack_for_each_pair_leaves():
    rng = np.random.default_rng(0)
    for size in [0, 1, *rng.integers(2, 40, 200)]:
        pairs = rng.integers(4, size=size)
        effects = rng.choice(5, size, p=[0.5, 0.1, 0.1, 0.1, 0.2])
        assert np.flatnonzero(standing(pairs, effects)).tolist() == plainly(pairs, effects)
