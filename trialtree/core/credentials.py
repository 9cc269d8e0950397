"""Recognises credentials, by their format or by the name that they are given.

A credential is no input of a step, so a setting that is taken for one could hide a change of the
result. Names that NLP also uses, such as `token` and `key`, therefore count only together with a
value that looks generated.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import compress

_SERVICES = (
    "ai21|anthropic|aws|azure|claude|cohere|comet|deepl|deepseek|fireworks|gemini|gh|github|gitlab"
    "|google|groq|hf|hub|huggingface|kaggle|mistral|mlflow|neptune|oai|openai|openrouter"
    "|replicate|slack|together|wandb|xai"
)
_CERTAIN_NAME = re.compile(
    rf"(^|_)((api|access|auth|bearer|client|private|secret|{_SERVICES})_?(key|token|secret)"
    r"|(db|database)_?pass|\w*password|passwd|authorization)(_id|_?\d)?$"
)
_TOKEN_NAME = re.compile(r"(^|_)(token|secret|credentials?|pwd)$")
_KEY_NAME = re.compile(r"(^|_)key$")
_ORDINARY_NAME = re.compile(
    r"(^|_)(pad|[be]os|unk|sep|cls|mask|special|start|end|stop|image|placeholder|trigger|cache"
    r"|hash|hashing|prf|rng|seed|commit|model|data|dataset|run|public)_(token|key)$|watermark"
)
_STAND_IN = re.compile(
    r"[$%{<\[(*~@]|/(?![A-Za-z\d+/]{39}$)|--|\.+/|(none|null|true|false|empty|dummy|unused|not.?needed)$|your|change.?me"
    r"|.*(\.\.\.|\*\*\*|xxxx|\{[\w.]+\}|\.(txt|json|ya?ml|pem|env)$)|(?-i:[A-Z]+(_[A-Z]+)+$)",
    re.IGNORECASE,
)
"""A reference to a credential, a path, or what people write in place of one."""

_GENERATED = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}", re.I)
_MODEL_SERVICES = re.compile(
    r"hf_[A-Za-z\d]{30,}|(sk-|gsk_|xai-|r8_|AIza|github_pat_|wandb_v1_)(?=.*[A-Za-z\d]{16})[\w-]+"
)
"""The formats that detect-secrets lacks."""
_HASH_OR_DNA = re.compile(r"[\da-f-]+|\D+")
_ALL_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_WORD = re.compile(r"(?<![\w-])[\w-]{20,}(\.[\w-]{6,}){0,2}", re.ASCII)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?P<value>[\w\s+/=\\]{40,})")
_URL_PASSWORD = re.compile(r"://[^:/@\s]*:(?P<value>[^/\s'\"]+)@")
_ASSIGNMENT = re.compile(
    r"(?:key|token|secret|credentials?|passw(?:or)?d|pass|pwd|authorization)(?:_id|_?\d)?"
    r"(?=(?P<sign>\\?['\"]?\]?[ \t]*[:=,][ \t]*|[ \t]+)(?P<quote>\\?['\"])?(?:bearer |basic )?"
    r"(?P<value>[^\s'\"\\,;&()\[\]{}]+)(?![^\s'\"\\,;&)\]}]))",
    re.IGNORECASE,
)


def is_named_credential(name: str, value: str) -> bool:
    """Return whether the whole of `value` is a credential, given its variable's or key's name."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|\W", "_", name).lower()
    if not re.fullmatch(r"(?i)(bearer |basic )?\S{6,}", value) or _STAND_IN.match(value):
        return False
    if _ORDINARY_NAME.search(name):
        return False
    if _CERTAIN_NAME.search(name):
        return True
    if _TOKEN_NAME.search(name) and looks_like_token(value):
        return True
    return bool(_KEY_NAME.search(name) and "/" not in value and _GENERATED.search(value))


def looks_like_token(value: str) -> bool:
    """Return whether `value` is one long word of letters and digits, as access tokens are."""
    word = r"(?![\d.]+e[-+]?\d+$)(?=.*\d)(?=.*[A-Za-z])\w[\w.+/=:-]{11,}"
    return bool(re.fullmatch(word, value, re.ASCII))


def find(text: str) -> Iterator[str]:
    """Yield the credentials in a command, a log, source code or a file of settings."""
    for match in _ASSIGNMENT.finditer(text):
        before = text[max(match.end() - 80, 0) : match.end()]
        name, value = re.split(r"[^\w.-]", before)[-1], match["value"]
        # A space joins only an option to its value, and a comma only in a list of arguments.
        is_option = name.startswith("--") and ("," not in match["sign"] or match["quote"])
        is_assigned = is_option or match["sign"].rstrip().endswith((":", "="))
        if is_assigned and is_named_credential(name, value):
            is_code = not match["quote"] and re.fullmatch(r"[a-z_]+|[A-Z_]+|\D+\.\D+", value)
            is_word = value.isdecimal() or (value.isalpha() and len(value) < 16)
            if not (is_code or is_word):
                yield value
    for pattern in (_URL_PASSWORD, _PRIVATE_KEY):
        values = (match["value"].strip() for match in pattern.finditer(text))
        yield from (value for value in values if not _STAND_IN.match(value))
    words = dict.fromkeys(match[0] for match in _LONG_WORD.finditer(text))
    yield from filter(_has_known_format, words)


def worth_searching(output: bytes) -> str:
    """Return a text in which `find` yields all that it does in a program's output.

    A long log has few lines that differ in more than their digits, so look at those first.
    """
    shapes = output.translate(_ALL_DIGITS_ALIKE).splitlines()
    distinct = {shape: shape.decode("latin-1") for shape in set(shapes)}
    if any("-----BEGIN " in text for text in distinct.values()):  # A key spans lines.
        return output.decode("latin-1")
    if not (suspects := {shape for shape, text in distinct.items() if _may_hold_one(text)}):
        return ""
    lines = compress(output.splitlines(), map(suspects.__contains__, shapes))
    return b"\n".join(dict.fromkeys(lines)).decode("latin-1")


def _may_hold_one(line: str) -> bool:
    words = (match[0] for match in _LONG_WORD.finditer(line))
    if any(_MODEL_SERVICES.fullmatch(word) or not _HASH_OR_DNA.fullmatch(word) for word in words):
        return True
    return bool(_ASSIGNMENT.search(line) or _URL_PASSWORD.search(line))


def _has_known_format(word: str) -> bool:
    if _MODEL_SERVICES.fullmatch(word):
        return True
    # Hashes and DNA are common, and need not wait for the library's import.
    if _HASH_OR_DNA.fullmatch(word):
        return False
    return any(pattern.match(word) for pattern in _formats())


@cache
def _formats() -> list[re.Pattern[str]]:
    """Return detect-secrets' formats. Its scanner is not used, as that can call the services."""
    from detect_secrets.plugins import (
        aws,
        discord,
        github_token,
        gitlab_token,
        jwt,
        openai,
        pypi_token,
        slack,
        stripe,
    )

    detectors = (
        aws.AWSKeyDetector,
        discord.DiscordBotTokenDetector,
        github_token.GitHubTokenDetector,
        gitlab_token.GitLabTokenDetector,
        jwt.JwtTokenDetector,
        openai.OpenAIDetector,
        pypi_token.PypiTokenDetector,
        slack.SlackDetector,
        stripe.StripeDetector,
    )
    return [pattern for detector in detectors for pattern in detector().denylist]
