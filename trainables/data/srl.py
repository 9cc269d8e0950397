"""The QA-SRL task, in decaNLP's wording: answer a question about a verb with a sentence span."""

import re
from collections.abc import Iterator
from pathlib import Path

from trainables.common.examples import Example
from trainables.data import formats
from trainables.data.corpus import Corpus, Split
from trainables.data.files import DataFile, github
from trialtree import InputError

_QUOTES = re.compile(r"`+|''|[“”]|(?<!\S)'(?!\S)")
_SPLIT_OFF = re.compile(r" (?=[,;:!?)%]|\.(?!\d)|(?:n't|'(?:s|t|m|d|ll|re|ve))\b)|(?<=[($]) ")


def read(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read a QA-SRL file. A training row keeps only its first answer.

    The file consists of blocks. Each has a name line (two fields), a sentence, and then verbs
    (three fields), each followed by its questions (nine fields).
    """
    line_in_block, sentence = 0, ""
    for number, line in enumerate(formats.text(paths[0]).split("\n"), 1):
        fields = line.strip().split("\t")
        if not line.strip():
            continue
        line_in_block = 0 if len(fields) == 2 else line_in_block + 1
        if line_in_block == 1 and len(fields) == 1:
            sentence = detokenised(line)
        elif line_in_block > 2 and len(fields) == 9:
            question = detokenised(" ".join(slot for slot in fields[:8] if slot != "_"))
            answers = [detokenised(answer) for answer in fields[8].split("###")]
            kept = answers[:1] if split == "train" else answers
            yield Example(context=sentence, question=question, answers=kept, meta={})
        elif line_in_block and not (line_in_block > 1 and len(fields) == 3):
            expected = (
                "a sentence" if line_in_block == 1 else "a verb in 3 fields, or a question in 9"
            )
            raise InputError(
                f"{paths[0]}, line {number}: expected {expected}, not {len(fields)} fields."
            )


def detokenised(text: str) -> str:
    """Lower-case `text`, remove quotation marks, and reattach punctuation and clitics."""
    words = _QUOTES.sub("", text.lower()).split()
    return _SPLIT_OFF.sub("", " ".join(words)).replace(" - ", "-")


def _file(part: str, sha256: str) -> tuple[DataFile]:
    name, commit = f"wiki1.{part}.qa", "2da92ca87fc7aa6ede2b1c1aa5be4220e472e95f"
    path = f"supervised-oie-benchmark/QASRL-full/wiki/{name}"
    url = github("gabrielStanovsky/supervised-oie", commit, path)
    return (DataFile(f"qa_srl/{name}", url, sha256),)


SRL = Corpus(
    {
        "train": _file(
            "train", "f927417e94e67b7ae17e33dd882989a5556d7ff37376f8bf5c78ece7d17a6c64"
        ),
        "valid": _file("dev", "caa94beaaf22304422cdc1a2fd8732b1a47401c9555a81e1f4da81e0a7557a8b"),
        "test": _file("test", "b43a998344fbd520955fb8f0f7b3691ace363daa8628552cf5cf5c8d84df6cca"),
    },
    read,
)
