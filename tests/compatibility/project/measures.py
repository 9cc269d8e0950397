def length(predictions, references):
    return len(" ".join(predictions).split())
