"""The forms in which a sentence may use a concept."""


def inflections(concept: str) -> set[str]:
    """Return the concept and its inflections, also with a capital.

    A word that the dictionary lacks is inflected by rule, as a noun and as a verb.
    """
    import lemminflect

    table = lemminflect.getAllInflections(concept) or {
        **lemminflect.getAllInflectionsOOV(concept, "NOUN"),
        **lemminflect.getAllInflectionsOOV(concept, "VERB"),
    }
    words = {concept, *(word for forms in table.values() for word in forms)}
    return words | {word.capitalize() for word in words}
