import pytest

from molstride.io.redact import without_secrets


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://me:p@ss@host/a.csv", "https://host/a.csv"),
        ("https://host/my file.csv?f=o'b c&sig=1", "https://host/my file.csv"),
        ("a: 's3://b/c?sig=1'\nd: e?f@g\n", "a: 's3://b/c'\nd: e?f@g\n"),
        ("runs/what?@2", "runs/what?@2"),
    ],
)
def test_only_a_urls_password_and_query_go(text, public):
    assert without_secrets(text) == public
