"""The cheapest configs that give a page what it needs. The proxy, which most pages do without, is the dear part."""

from tests.support import samples

BARE = samples.QUICK | {"proxy_rows": 0}
PASSING, FAILING = ({"checks": [{"metric": "holdout.r2", "min": least}]} for least in (0, 2))


def crude(leaves):
    """A tree that often disagrees with its black box."""
    return BARE | {"algorithm": "cart", "max_leaves": leaves}
