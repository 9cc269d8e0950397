"""The paper's task orders (Table 5)."""

ORDERS: dict[str, tuple[str, ...]] = {
    "similar-1": ("e2e", "res", "hotel", "tv", "laptop"),
    "similar-2": ("e2e", "tv", "res", "laptop", "hotel"),
    "similar-3": ("res", "hotel", "e2e", "laptop", "tv"),
    "similar-4": ("laptop", "hotel", "res", "tv", "e2e"),
    "random-1": ("woz", "cnn", "e2e", "res", "hotel"),
    "random-2": ("e2e", "sql", "hotel", "woz", "res"),
    "random-3": ("cnn", "hotel", "sql", "e2e", "woz"),
    "random-4": ("e2e", "woz", "laptop", "sql", "tv"),
}

SIMILAR = frozenset(ORDERS["similar-1"])
"""An order of these tasks alone belongs to the paper's "similar" scenario."""
