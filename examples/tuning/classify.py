"""Train a bag-of-words classifier on synthetic texts, with SGD or AdaGrad."""

import argparse
import json
import math
import random

parser = argparse.ArgumentParser()
parser.add_argument("--optimizer")
parser.add_argument("--data")
parser.add_argument("--lr", type=float)
parser.add_argument("--momentum", type=float)
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
args = parser.parse_args()

# The hidden polarities of a text's words decide its label. In `skewed`, most words are rare.
world = random.Random(args.data)
polarity = [world.gauss(0, 1) for _ in range(200)]
frequency = [1 / (rank + 1) if args.data == "skewed" else 1 for rank in range(200)]
texts = [world.choices(range(200), frequency, k=8) for _ in range(1600)]
rows = [(text, sum(polarity[word] for word in text) > 0) for text in texts]
train, valid, test = rows[:600], rows[600:1100], rows[1100:]

weights, state = [0.0] * 200, [0.0] * 200
random.Random(args.seed).shuffle(train)
for text, label in train:
    error = (1 + math.tanh(sum(weights[word] for word in text) / 2)) / 2 - label
    for word in text:
        if args.optimizer == "adagrad":
            state[word] += error**2
            weights[word] -= args.lr * error / (state[word] ** 0.5 + 1e-8)
        else:
            state[word] = args.momentum * state[word] + error
            weights[word] -= args.lr * state[word]


def accuracy(split: list) -> float:
    """Return the percentage of the rows that the weights classify correctly."""
    right = [(sum(weights[word] for word in text) > 0) == label for text, label in split]
    return 100 * sum(right) / len(split)


with open(f"{args.out}/metrics.json", "w") as file:
    json.dump({"val_accuracy": accuracy(valid), "test_accuracy": accuracy(test)}, file)
