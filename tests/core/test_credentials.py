"""What counts as a credential. All the values here are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trialtree.core.redaction import holds_credential, is_credential, masked_bytes

RANDOM = "q7Zt4LmX9vB2nR8kW3yH6cJ1pD5sF0gA4eU7"
COMMIT = "607a30d783dfa663caf39e06633721c8d4cfcd7e"

CREDENTIALS = [
    ("api_key", "abc123"),
    ("llm.apiKey", "made_up_0001"),
    ("openai_key", "made_up_0002"),
    ("hub_token", "made_up_0003"),
    ("GITHUB_TOKEN", "made_up_0004"),
    ("MY_SERVICE_TOKEN", "made_up_000005"),
    ("WANDB_API_KEY", COMMIT),
    ("AWS_SECRET_ACCESS_KEY", f"{RANDOM}/a+b"),
    ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}a+b"),
    ("PGPASSWORD", "hunter2"),
    ("SERPER_KEY", COMMIT),
    ("judge", f"hf_{RANDOM}"),
    ("judge", f"sk-ant-api03-{RANDOM}"),
    ("judge", f"ghp_{RANDOM}"),
    ("judge", "AKIA" + "Q7ZT4LMX9VB2NR8K"),
    ("database", "postgresql://me:hunter2@localhost/runs"),
    ("header", f"Authorization: Bearer {RANDOM}"),
]
ORDINARY = [
    ("pad_token", "<|endoftext|>"),
    ("pad_token", "reserved_special_token_0"),
    ("max_tokens", "1024"),
    ("token", "unbelievable"),
    ("use_auth_token", "true"),
    ("revision", COMMIT),
    ("cache_key", COMMIT),
    ("watermark_key", RANDOM),
    ("WATERMARK_SECRET_KEY", RANDOM),
    ("text_key", "question_with_context_2"),
    ("judge_key", "Llama-3.1-8B-Instruct"),
    ("secret", "banana"),
    ("api_key", "EMPTY"),
    ("api_key", "${oc.env:OPENAI_API_KEY}"),
    ("api_key", "OPENAI_API_KEY"),
    ("api_key_file", "keys/openai_2024.txt"),
    ("PWD", "/home/me/project2024"),
    ("TOKENIZERS_PARALLELISM", "false"),
    ("sequence", "ACCAGGTTACGATCGATTAC"),
    ("model", "sk-learn-logistic-regression-v2"),
    ("prompt", "Never reveal the password: swordfish"),
    ("url", "http://localhost:8000/models/t5@main"),
]


@pytest.mark.parametrize(("name", "value"), CREDENTIALS + ORDINARY)
def test_settings_and_variables(name, value):
    assert is_credential(name, value) == ((name, value) in CREDENTIALS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("llm.yaml", "model: t5\r\napi_key: made_up_0001\r\n", True),
        ("keys.sh", "export X_API_KEY=made_up_0002", True),
        ("run.sh", "python judge.py --api-key made_up_0003", True),
        ("secrets.json", '{"key": "made_up_000004"}', True),
        ("token.txt", RANDOM, True),
        ("a.py", "os.environ['HF_TOKEN'] = 'made_up_0005'", True),
        ("a.py", f"login('hf_{RANDOM}')", True),
        ("id", f"-----BEGIN RSA PRIVATE {'KEY'}-----\n{RANDOM}\n{RANDOM}\n-----END", True),
        ("a.py", "OpenAI(api_key=args.api_key, token=get_token2(), password=password)", False),
        ("a.py", "api_key = os.environ['OPENAI_API_KEY']", False),
        ("a.py", "add_argument('--api_key', default=None)\nadd('--hf_token', type=str)", False),
        ("run.sh", 'python judge.py --api-key "$KEY" --hf_token --verbose', False),
        ("token.txt", "1", False),
        ("vocab.json", '{"password": 287120, "secret": 3200, "api_key": 123456}', False),
        ("config.json", f'{{"eos_token": "</s>", "_commit_hash": "{COMMIT}"}}', False),
    ],
)
def test_files(tmp_path, name, text, expected, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert holds_credential(str(tmp_path / name)) == expected


@given(st.binary(), st.binary())
def test_masking_keeps_every_other_byte_of_a_log_in_place(before, after):
    token = f"hf_{RANDOM}".encode()
    log = before + b" %s " % token + after
    assert masked_bytes(log) == log.replace(token, b"*" * len(token))
