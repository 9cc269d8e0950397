import json
import sys
from pathlib import Path

trained, out = map(Path, sys.argv[1:])
(out / "metrics.json").write_text(json.dumps({"f1": 10 * int((trained / "weights").read_text())}))
