import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reverie.text.redaction import redact_secrets

# Assembled here, so that secret scanners do not flag this file.
RANDOM_CHARS = "q7Zk2Lw9Xb4Rt6Vn8Hd3Fj5Mp1Sc0GyAeUo"
KEYS = [
    "reverie-invitation-" + RANDOM_CHARS * 2,
    *(
        prefix + RANDOM_CHARS
        for prefix in (
            "sk-",
            "sk-ant-api03-",
            "ghp_",
            "github_pat_",
            "glpat-",
            "hf_",
            "gloas-",
            "pnu_",
            "dt0c01.",
            "sha256~",
            "AIza",
            "sk_live_",
        )
    ),
    *(
        "AKIA" + "Q7ZK2LW9XB4RT6VN",
        "xoxb-" + "1234-5678-" + RANDOM_CHARS,
        f"eyJ{RANDOM_CHARS}.eyJ{RANDOM_CHARS}.{RANDOM_CHARS}",
    ),
    f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{RANDOM_CHARS}\n{RANDOM_CHARS}\nab==\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN {'PRIVATE'} KEY-----\\n{RANDOM_CHARS}\\n{RANDOM_CHARS}",
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("template", ["use {} now", "用{}试试", '"a\\n{}"'])
def test_redact_key_with_known_prefix_is_replaced(key, template):
    assert redact_secrets(template.format(key)) == template.format("[REDACTED]")


@pytest.mark.parametrize(
    "annotated_text",
    [
        "postgres://app:«p@ss/w0rd»@db.example.com:5432/shop",
        "redis://:«swordfish»@cache",
        "Authorization: Bearer «abcdef123456»",
        "-H 'Authorization: Basic «YW5hOnN3b3JkZmlzaA==»'",
        "export DB_PASSWORD=«swordfish» && run",
        "DB_PASSWORD=«correct_horse»",
        "PGPASSWORD=«s3cret» psql",
        "DB_PASSWORD=«Tr0ub4dor(3x»",
        f"AWS_SECRET_ACCESS_KEY=«{RANDOM_CHARS}/+x»",
        f"STRIPE_KEY=«{RANDOM_CHARS}»",
        'API_KEY = "«3f2b8c1e-7a4d-4e9b-b1c6-0d5e8f7a2c91»"',
        '{"password": "«correct horse battery»", "user": "ana"}',
        '{\\"client_secret\\": \\"«abc123xyz»\\"}',
        f'const accessToken = "«{RANDOM_CHARS}»";',
        "db:\n  password: «swordfish»\n  port: 5432",
        "password: «BlueHorse»",
        "password: «sparkling»",
        "- name: DB_PASSWORD\n  value: «hunter2»",
        "Server=db;Password=«hunter2»;Port=1",
        f"https://example.com/a?token=«{RANDOM_CHARS}»&page=2",
        "<password>«swordfish»</password>",
        "login --password «swordfish» --user ana",
        "mysql -u root -p«hunter2» shop",
        "curl -u ana:«hunter2» example.com",
        "my password is «swordfish».",
        "The password for the staging database is «Tr0ub4dor&3», keep it",
        "set the password to `«letmein»`",
        "I changed the password to «letmein».",
        "**Password:** «hunter2»",
        f"the API key is «{RANDOM_CHARS}»",
        f"here is the key: «{RANDOM_CHARS}»",
        "数据库密码是«swordfish»，别忘了",
        "密码：«123456»",
        "账号 root 密码«abc123456»",
        "把密码改成“«Qw#12»”",
        "服务器的密码改成了 «abc123456»",
        "密码已修改为«Qw#12»，别外传",
        "密码我更新成«swordfish»了",
        "The password has been reset to «hunter2»",
        "user: ana, pw: «Summer2026!»",
        f"API_KEY_MISTRAL=«{RANDOM_CHARS}»",
        "MYSQL_PASSWORD_REPLICA=«swordfish»",
        f"stripeSecretLive = '«{RANDOM_CHARS}»'",
        f"Client secret [none]: «{RANDOM_CHARS}»",
        "Password (staging): «Winter2027»",
        '{"name": "SMTP_PASSWORD", "value": "«swordfish»"}',
        '<add key="Password" value="«Winter2027»" />',
        "<key>Password</key>\n<string>«Winter2027»</string>",
        "os.environ.setdefault('DB_PASSWORD', '«swordfish»')",
        'user.setPassword("«Winter2027»");',
        "get(url, auth=('ana', '«swordfish»'))",
        f"Use this token:\n\n```\n«{RANDOM_CHARS}»\n```",
        "Password:\r\n«Winter2027»\r\nThanks",
        "| Wi-Fi password | «Winter2027» |",
        "| user | password | note |\n|---|---|---|\n| ana | «swordfish» | old |",
        "user,password\nana,«Winter2027»\n",
        "Cookie: theme=dark; sid=«a81f3c9e77»; lang=en",
        f"curl --cookie 'session=«{RANDOM_CHARS}»' example.com",
        f"curl -u «{RANDOM_CHARS}»: example.com",
        f"the API key that Ana sent me yesterday, «{RANDOM_CHARS}», fails",
        "测试库的密码（只读）：«Winter2027»",
        "账号和密码分别为 root 和 «Winter2027»",
        f"密钥如下\n«{RANDOM_CHARS}»",
        "DB_PW=«swordfish»",
        "my PIN is «4821».",
        "手机卡的PIN码是«902113»",
        "use the token «9f8e7d6c5b4a39281706f5e4d3c2b1a0» for the API",
    ],
)
def test_redact_secret_identified_by_context_is_replaced(annotated_text):
    prefix, _, remainder = annotated_text.partition("«")
    secret, _, suffix = remainder.partition("»")
    assert redact_secrets(prefix + secret + suffix) == f"{prefix}[REDACTED]{suffix}"


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 and id 3f2b8c1e-7a4d-4e9b-b1c6-0d5e8f7a2c91",
        "the key is 3f2b8c1e-7a4d-4e9b-b1c6-0d5e8f7a2c91, cache key: 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "password = os.environ['DB_PASSWORD']; token = get_token(); api_key=settings.api_key",
        "def login(password: str, token: Token | None = None):",
        "connect(user=user, password=password)",
        "DB_PASSWORD=${DB_PASSWORD} API_KEY=<your key> SECRET=$SECRET postgres://app:${PW}@db",
        "max_tokens=4096, token_count: 12345678, token = 'identifier'",
        "The password is wrong. The password is required. My password is stored in the keychain.",
        "password: required",
        "PASSWORD_MIN_LENGTH=12 TOKEN_BUDGET=200000 SECRET_NAME=prod2db PASSWORD_FILE=/run/secrets/db",
        "WHERE key = 'rowId:3f2b8c1e-7a4d-4e9b-b1c6-0d5e8f7a2c91' and OPENAI_API_KEY=sk-proj-...",
        "jest --passWithNoTests 2>&1",
        "| password | string | required |\n| token | uint256 | the amount |",
        "Enter the password:\nthen press Enter",
        "fields = ['password', 'username']",
        "Wrap it in `<private>` tags, and run ssh -i <private key> host",
        "```\n<private> is the tag\n```\nand this stays",
        "It needs a password to connect.",
        "def sign(key: Ed25519PrivateKey):",
        "The secret is simple: use a Bearer token, and pass 2 arguments to the password reset form.",
        "--- PASS: TestLogin2 (0.01s)",
        "PWD=/home/ana/shop",
        "the LED pin is 13, the pin is 2026.1, and the mapping is 8080",
        "The password has been changed. The password has been leaked, so pw = input() and pw: str stay",
        "密码改成了什么？密码更新为随机值, fix token 9fceb02d0ae598e95dc970b74767f19372d61af8",
        '{"password": "Enter your password"}',
        "http://localhost:8080/@ana and git@example.com:ana/shop.git",
        "task-management-system-for-teams, sk-learn-compatible-estimators",
        "密码是错的，密码为bcrypt加密，忘记密码怎么办",
        "fn sign(key: PKey<Private>) { private(); }",
    ],
)
def test_redact_ordinary_text_is_unchanged(text):
    assert redact_secrets(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <private>b\nc</private> d <PRIVATE>e</PRIVATE>", "a [private] d [private]"),
        ("a <private>b <private>c</private> d</private> e", "a [private] e"),
        ('a <private reason="hr">b</private > c `<private>` d', "a [private] c `<private>` d"),
        ("```\n<private>b</private>\n```", "```\n[private]\n```"),
        ("a </private> b <private>c", "a </private> b [private]"),
    ],
)
def test_redact_private_element_is_replaced(text, expected):
    assert redact_secrets(text) == expected


FRAGMENTS = [*KEYS, "password", "token=", " is ", "://", "<private>", "</private>", "[REDACTED]", "Bearer", "密码是"]
FRAGMENTS += ["a1b2c3", "curl -u", *":=@'\""]


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*FRAGMENTS, " ", " ", "\n"]) | st.text(max_size=3), max_size=12).map("".join))
def test_redact_is_idempotent(text):
    assert redact_secrets(redact_secrets(text)) == redact_secrets(text)
