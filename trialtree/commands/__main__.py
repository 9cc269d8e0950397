"""Answers a request from another process: `python -m trialtree.commands REQUEST ANSWER [WORD...]`.

REQUEST is a file with the request as JSON. The answer is written to the file ANSWER, and its
status is the exit status. If ANSWER is `-`, it is printed as the command would print it. Progress
is printed in either case. The words are what the user typed, for the record of the sweep.
"""

import sys
from pathlib import Path

from trialtree.commands.requests import Request
from trialtree.commands.run import answered, print_answer, run

if __name__ == "__main__":
    request, target = Request.from_json(Path(sys.argv[1]).read_text()), sys.argv[2]
    del sys.argv[1:3]
    answer = answered(lambda: run(request))
    if target == "-":
        print_answer(answer, request.as_json)
    else:
        Path(target).write_text(answer.to_json())
    sys.exit(answer.status)
