"""What all trainables use: seeds, examples, pretrained models and checks of user functions."""
