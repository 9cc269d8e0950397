import sys
from pathlib import Path

seed, out = sys.argv[1:]
print("loss 3", "acc 0.5", sep="\r")
print("loss", seed)
Path(out, "weights").write_text(seed)
