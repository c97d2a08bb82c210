import pytest

from jumar.util.secrets import SecretScanner

FILLER = "Ab1" * 12


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {} here", f"sk-ant-{FILLER}"),
        ("密钥{}在这里", f"ghp_{FILLER}"),
        ("id {}", "AKIA" + "A2" * 8),
        ("{}", f"eyJ{FILLER}.{FILLER}.{FILLER}"),
        ("a\n{}\nb", f"-----BEGIN RSA PRIVATE KEY-----\n{FILLER}\n-----END RSA PRIVATE KEY-----"),
        ("postgres://app:{}@db/app", "swordfish"),
        ("Authorization: Bearer {}", FILLER),
        ('{{"api_key": "{}"}}', FILLER),
        ('{{\\"token\\": \\"{}\\"}}', FILLER),
        ("DB_PASSWORD={} make", "swordfish"),
        ("The password is {}.", "hunter2"),
        ("le mot de passe est {}", "soleil123"),
        ("数据库密码是{}。", "abc123"),
        ("AWS_SECRET_ACCESS_KEY={}", f"{FILLER}/+x"),
        ("say {} twice", "plain words"),
    ],
)
def test_a_secret_is_taken_out_and_the_rest_stays(text, secret):
    assert SecretScanner({"MY_TOKEN": "plain words"}).redact(text.format(secret)) == text.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "The password is stored in the vault, and the token is refreshed hourly",
        "password=$DB_PASSWORD, api_key: ${KEY}, token = os.environ['T'], secret: /run/secrets/db1",
        "postgres://app:${PASSWORD}@db:5432/app and http://localhost:8080/a@b",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b of task-runner-for-the-build-2",
        "sk-learn-is-not-the-name-of-it; max_tokens=4096; Bearer authentication",
        "/home/me/app is where Alexandra keeps /home/me/key.pem",
    ],
)
def test_talk_of_secrets_is_not_one(text):
    environ = {
        "PWD": "/home/me/app",
        "GIT_AUTHOR_NAME": "Alexandra",
        "SSH_KEY": "/home/me/key.pem",
        "A_KEY": "is",
    }
    assert SecretScanner(environ).find(text) == []


def test_secrets_that_overlap_go_as_one_and_are_named_without_their_value():
    secrets = SecretScanner({"OPENAI_API_KEY": f"sk-{FILLER}"})
    assert secrets.redact(f"api_key=sk-{FILLER} end") == "api_key=[redacted] end"
    assert secrets.find(f"sk-{FILLER}")[0].description == "the value of OPENAI_API_KEY"
