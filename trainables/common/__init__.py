"""Code that all trainables share: seeds, examples, pretrained models and input checks."""
