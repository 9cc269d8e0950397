"""Seeded subsets and splits."""

from hypothesis import given
from hypothesis import strategies as st

from trainables.data import draws

SMALL = st.integers(1, 40)


@given(SMALL, SMALL, SMALL, SMALL)
def test_a_smaller_draw_is_contained_in_a_larger_one(total, count, more, seed):
    small, large = (draws.rows(range(total), n, seed) for n in (count, count + more))
    assert len(set(small)) == min(count, total)
    assert set(small) <= set(large)


@given(st.lists(st.integers(1, 5), min_size=1), SMALL, SMALL)
def test_groups_are_drawn_intact_and_in_order(sizes, count, seed):
    owners = [group for group, size in enumerate(sizes) for _ in range(size)]
    drawn = draws.groups(owners, count, seed)
    chosen = {owners[index] for index in drawn}
    assert drawn == [index for index, owner in enumerate(owners) if owner in chosen]
    assert min(count, len(owners)) <= len(drawn) < count + max(sizes)
    assert set(drawn) <= set(draws.groups(owners, count + 3, seed))


@given(st.lists(SMALL).filter(lambda owners: len(set(owners)) > 2), st.floats(0.01, 0.49), SMALL)
def test_every_group_is_assigned_to_one_split(owners, share, seed):
    shares = draws.assign_splits(owners, ("test", "valid"), seed, share).values()
    assert all(shares)
    assert sorted(index for share in shares for index in share) == list(range(len(owners)))
    assert sum(len({owners[index] for index in share}) for share in shares) == len(set(owners))
