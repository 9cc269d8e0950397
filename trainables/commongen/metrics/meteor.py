"""METEOR 1.5, by its Java program."""

import atexit
import subprocess
import tempfile
import threading
from contextlib import suppress

from trainables.commongen.metrics import java, tokens
from trainables.metrics import local


class Meteor(local.TextMetric):
    """Corpus-level METEOR 1.5 for English, with its own normalisation. Not NLTK's METEOR."""

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        return {"meteor": 100 * SERVER.score(*tokens.tokenised(predictions, references))}


class Server:
    """The program, left running between calls: loading its paraphrases takes seconds.

    It ends when its standard input closes, so it doesn't outlive a process that is killed.
    """

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def score(self, predictions: list[str], references: list[list[str]]) -> float:
        with self._lock:
            if self.process is None or self.process.poll() is not None:
                self._start()
            try:
                statistics = [
                    self._ask(["SCORE", *group, prediction], 1)
                    for prediction, group in zip(predictions, references, strict=True)
                ]
                # A line for each sentence comes before the corpus's score.
                return float(self._ask(["EVAL", *statistics], len(statistics) + 1))
            except BaseException:
                # Answers left unread would be taken for those of the next call.
                self.stop()
                raise

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            with suppress(BrokenPipeError), process, self._errors:
                process.kill()

    def _start(self) -> None:
        self.stop()
        jar = java.coco_folder("meteor") / "meteor-1.5.jar"
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*java.COMMAND, "-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            encoding="utf-8",
        )

    def _ask(self, fields: list[str], lines: int) -> str:
        """Send a request, and return the last of its `lines` answers."""
        assert self.process and self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            request = " ||| ".join(field.replace("|||", "") for field in fields)
            print(request, file=self.process.stdin, flush=True)
        answers = [self.process.stdout.readline() for _ in range(lines)]
        if not answers[-1]:
            self._errors.seek(0)
            raise RuntimeError(f"METEOR ended without an answer: {self._errors.read()[-1000:]}")
        return answers[-1].strip()


SERVER = Server()
atexit.register(SERVER.stop)
