"""The E2E task and the four RNNLG tasks: turn a meaning representation into a sentence.

The text keeps its case.
"""

from collections.abc import Iterator
from pathlib import Path

from trainables.common.examples import Example
from trainables.data import formats
from trainables.data.corpus import SPLITS, Corpus, Split
from trainables.data.files import DataFile, github

QUESTION = "what is the natural language form ?"


def _example(context: str, answers: list[str]) -> Example:
    return Example(context=context, question=QUESTION, answers=answers, meta={})


def read_e2e(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read an E2E file, in which each row has one meaning representation and one reference."""
    for meaning, sentence in formats.csv_rows(paths[0], ("mr", "ref")):
        yield _example(meaning, [sentence])


def read_rnnlg(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read an RNNLG file, in which each dialogue act has a human text and a template text.

    The texts become two training rows, or the two references of one validation or test row.
    """
    for act, *texts in formats.json_list(paths[0], tuple[str, str, str]):
        if split == "train":
            yield from (_example(act, [text]) for text in texts)
        else:
            yield _example(act, texts)


def _e2e(name: str, sha256: str) -> tuple[DataFile]:
    url = github("tuetschek/e2e-dataset", "ab0d967dd5729ce455ef14ba9ffafc456a335264", name)
    return (DataFile(f"e2e/{name}", url, sha256),)


def _rnnlg(domain: str, *checksums: str) -> Corpus:
    commit = "61ac6fd1304c9dcf29ea894452e685652718f6f8"
    files = {}
    for split, sha256 in zip(SPLITS, checksums, strict=True):
        url = github("shawnwun/RNNLG", commit, f"data/original/{domain}/{split}.json")
        files[split] = (DataFile(f"rnnlg/{domain}/{split}.json", url, sha256),)
    return Corpus(files, read_rnnlg)


E2E = Corpus(
    {
        "train": _e2e(
            "trainset.csv", "f27d48df45815288ab15619d47a79028c300fbb7f42e373668aba0b98c1d57c6"
        ),
        "valid": _e2e(
            "devset.csv", "fc26b78cdb849c80545f513b223d1e051138b43882eeb79e3eb153e689c864f9"
        ),
        "test": _e2e(
            "testset_w_refs.csv",
            "edc8db685e39bb9824d5bd70c18b1c9b0412d14b527aa960e2d1c8251ee15ccd",
        ),
    },
    read_e2e,
)
RESTAURANT = _rnnlg(
    "restaurant",
    "c59ea956404dc4512a430a06c48412a9bde72c30bd92a78e649312c9075f2fca",
    "4061af548f50fc1a5ed63c5763b021e08a1b167919fcbceccbba40e4a696801d",
    "e52a84edf121d46a0cbfec66a211f24ccc3e2dd4043317639200904a206c3f9b",
)
HOTEL = _rnnlg(
    "hotel",
    "f933b294fcd32d401602abb39d22bc6a360946672132c2b2079e95ccc2e46f9d",
    "d8ce28f0e4e7e108f349153a7d8f7f72010ce97f2c4de633fe9b5b38cab86108",
    "4d0b6dc1da1efd4aabec39a45815aac5f0251c636a6a4a7a51cc2f70cec819b3",
)
TV = _rnnlg(
    "tv",
    "61f102e332eaba7ffff6f084b4a8029dee41a85238f26a3361221879ba411ded",
    "f8ec70310478835e825015f3d07a569daffb3bc5f5edefa613f497804d0ce6c8",
    "06cc6aeef5062c3459c68d7a866b79b2579e1f24b1be52f1bde44767cedd3b00",
)
LAPTOP = _rnnlg(
    "laptop",
    "4e715edeb1a4f70c859b681f18e1798b92d82ca685d65cfaf25c467243b5f409",
    "00d4f13ce2c0661188479463355c244dcf7f9cc27ce2d99dc1029823e9ad6843",
    "787237205d301f574d3642e76766f4b6a5d91851a17d0faaf0b68c52daa9944b",
)
