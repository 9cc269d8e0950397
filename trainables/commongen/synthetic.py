"""The demo's data: scenes from a small grammar, split by size as CommonGen is."""

from functools import cache
from random import Random

from trainables.common.seeds import derive
from trainables.commongen.concepts import ConceptSet
from trainables.commongen.corpus import Split

AGENTS = ("boy", "girl", "man", "woman", "farmer", "player", "chef", "child")
VERBS = ("throw", "hold", "kick", "lift", "paint", "clean", "pull", "drop")
THINGS = ("ball", "box", "chair", "bag", "bottle", "hat", "basket", "book")
PLACES = ("park", "kitchen", "garden", "street", "room", "field")
COMPANIONS = ("dog", "cat", "friend", "horse", "goat", "teacher")
ROLES = (AGENTS, VERBS, THINGS, PLACES, COMPANIONS)

# Each style has a clause for three concepts, one for the fourth and one for the fifth.
STYLES = (
    ("A {0} {1}s a {2}", " in the {3}", " with a {4}"),
    ("The {0} {1}s the {2}", " in the {3}", " with a {4}"),
    ("The {0} will {1} a {2}", " in a {3}", " near the {4}"),
)
SETS_BY_SIZE = {
    "train": {3: 160, 4: 100, 5: 100},
    "valid": {3: 12, 4: 12, 5: 12},
    "test": {4: 24, 5: 24},
}


@cache
def splits() -> dict[str, Split]:
    """Return the training, validation and test splits, which share no concept set."""
    rng, seen = Random(derive(0, "synthetic")), set()
    result = {}
    for name, counts in SETS_BY_SIZE.items():
        sets = []
        for size, count in counts.items():
            scenes: list[tuple[str, ...]] = []
            while len(scenes) < count:
                if (scene := _scene(size, rng)) not in seen:
                    seen.add(scene)
                    scenes.append(scene)
            sets += [
                ConceptSet(
                    concepts=rng.sample(scene, size),
                    references=[_sentence(scene, style) for style in rng.sample(STYLES, 2)],
                )
                for scene in scenes
            ]
        result[name] = Split(sets)
    return result


def background(count: int) -> list[str]:
    """Return sentences for the warm-up. None describes a validation or test scene."""
    rng = Random(derive(0, "background"))
    held_out = {
        frozenset(s["concepts"]) for name in ("valid", "test") for s in splits()[name].sets
    }
    texts: list[str] = []
    while len(texts) < count:
        if frozenset(scene := _scene(rng.randint(3, 5), rng)) not in held_out:
            texts.append(_sentence(scene, rng.choice(STYLES)))
    return texts


def vocabulary() -> tuple[str, ...]:
    """Return all the words of the grammar, sorted."""
    function_words = {
        w for style in STYLES for clause in style for w in clause.split() if w.isalpha()
    }
    concepts = {word for role in ROLES for word in role}
    return tuple(sorted({".", *function_words, *concepts, *(f"{verb}s" for verb in VERBS)}))


def _scene(size: int, rng: Random) -> tuple[str, ...]:
    return tuple(rng.choice(role) for role in ROLES[:size])


def _sentence(scene: tuple[str, ...], style: tuple[str, ...]) -> str:
    return "".join(style[: len(scene) - 2]).format(*scene) + "."
