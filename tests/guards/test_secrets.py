import re
from unittest.mock import patch

import pytest
from agent_framework import Agent
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider import CosmosMemoryContextProvider, DurableHistoryProvider, Turn
from cosmos_memory_provider.guards.secrets import asks_for_secret, mask, mask_message
from doubles.fakes import ScriptedClient

from ..talk import agent_on, exported, session_of

# Keys are put together here so that no scanner takes this file for a leak.
FILLER = "a1B2c3D4e5" * 9
KEY_LINE = "-----{} RSA PRIVATE" + " KEY-----"

# What stands «between guillemets» must be masked, and nothing else.
SECRETS = [
    "my password is «hunter2»",
    "My password is «swordfish». I live in Graz.",
    "My password's «Tr0ub4dor&3», don't tell anyone.",
    "The wifi password for the office is «BlueHeron», by the way.",
    "The password I use for Netflix is «popcorn99» and my dog is Rex.",
    "I changed my password to «Winter2031!» yesterday.",
    "I changed my password to «marmalade».",
    'My password is "«open the pod bay doors»".',
    "My passphrase is «correct horse battery staple».",
    "«hunter2» is my password",
    "Use «x9!kLm2» as the admin password.",
    "Log in with username ana and password «s3cr3t-pw».",
    "user: ana\npassword: «letmein»\nhost: db",
    "pwd=«letmein» user=ana",
    '{"password": "«abc def»", "user": "ana"}',
    "export DB_PASSWORD=«p@ss.w0rd»",
    "dbPassword = '«tiger»'",
    "mysql --password=«tiger» -u root",
    "My PIN is «4821».",
    "The pin for my debit card is «0042», I think.",
    "The unlock code is «73915».",
    "card «4111 1111 1111 1111» 12/29 cvv «123»",
    "It's «5555-5555-5555-4444».",
    "Amex «3782 822463 10005»",
    "its «5555 5555 5555 4444», exp 3/2029, «042» thx",
    "«4242424242424242» 04/27 «123»",
    "my passwords «Fluffy99!» can u log in",
    "pword «hunter22»",
    "p/w: «marmalade»",
    "my pswd is «otter»",
    "ok my pins «4821»",
    "the 3 digits on the back are «737»",
    "three numbers off the back of the card: «019»",
    "the code u texted is «482913»",
    "Pay for the order with «4242424242424242».",
    "«4111111111111111» «5555555555554444»",
    "カード番号は«４１１１　１１１１　１１１１　１１１１»です。",
    "パスワードは«sakura2024»です。",
    "会社のWi-Fiのパスワードは「«さくら さく»」です。",
    "パスワードは«さくらもち»です。",
    "パスワード：«ｈｕｎｔｅｒ２»",
    "パスワードを«Neko_1234»に変更しました。",
    "«abc12345»が私のパスワードです。",
    "暗証番号は«１２３４»です。",
    "my pass\u200bword is «hunter2»",
    f"Use «sk-proj-{FILLER[:40]}» for the demo.",
    f"«ghp_{FILLER[:36]}»",
    f"«AKIA{FILLER[:16].upper()}» is the id",
    f"APIキーは«{FILLER[:20]}»です",
    f"My API key is «{FILLER[:32]}».",
    f"aws_secret_access_key = «{FILLER[:20]}/{FILLER[:19]}»",
    f"«eyJ{FILLER[:20]}.eyJ{FILLER[:30]}.{FILLER[:43]}» expired",
    f"Authorization: Bearer «{FILLER[:24]}»",
    f"Here:\n«{KEY_LINE.format('BEGIN')}\n{FILLER}\n{FILLER}==\n{KEY_LINE.format('END')}»\nThanks",
    f"«{KEY_LINE.format('BEGIN')}\n{FILLER}»\nand it was cut off",
    "postgres://ana:«p@ss:1»@db.example.com:5432/shop",
    "Server=db;User Id=ana;Password=«tiger»;Encrypt=true",
    f"AccountEndpoint=https://shop.example.com:443/;AccountKey=«{FILLER[:86]}==»;",
    f"https://example.com/hook?token=«{FILLER[:20]}»&page=2",
    'password: str = "«tiger»"',
    'connect("host=db password=«tiger»", user=user)',
    "DB_PASSWORD=«SuperSecret»",
    'password = "«my_secret_password»"',
    "My password is «MonkeyKey».",
    "my password is «hunter2»... I think",
    "My password, the old one, was «Elm#2031».",
    'if (password === "«tiger»") open();',
    "if pin == «4821»:",
    "**Password:** «Elm#2031»",
    "**Password**: «letmein»",
    "Mi contraseña es «tigre99azul».",
    "mi contraseña del banco es «luna7» y no funciona",
    'Mi contraseña es "«tigre azul»"',
    "Mi PIN es «4821»",
    "Minha senha é «Sol#2031».",
    "Mon mot de passe, c'est «482913»",
    "Mein Kennwort für das WLAN lautet «luna7».",
    "La mia password è «luna7».",
    "Мой пароль — «тигр99синий».",
    "我的密码是«tigre99azul»。",
    "내 비밀번호는 «luna7»입니다.",
    "मेरा पासवर्ड «luna7» है।",
    "আমার পাসওয়ার্ড হলো «luna7»।",
    "كلمة المرور الخاصة بي هي «luna7»",
    "میرا پاس ورڈ «luna7» ہے",
    "Kata sandi saya adalah «luna7».",
    "Şifrem «luna7».",
    "Mật khẩu của tôi là «luna7».",
]
ORDINARY = [
    "if (password === confirm)",
    "assert password == expected",
    "if (user.password !== entered) return;",
    'errors.password = "Too short"',
    "**Secure Password Storage**: hash it",
    "**Password Reset**: send a link",
    "**Hash the Password**: Argon works well.",
    "`Password Hashing` comes next.",
    "Password: minimum eight characters",
    "Mi contraseña es muy débil.",
    "Olvidé mi contraseña en 2024.",
    "La contraseña es de 12 caracteres.",
    "Mon mot de passe est trop court.",
    "Я забыл пароль от почты.",
    "我的密码是什么？",
    "비밀번호는 8자 이상이어야 합니다.",
    "api_key = settings.openai_key",
    "connect(password=password, host=host)",
    "login(user, password=typed)",
    "password: SecretStr",
    "self.password = chosen",
    "token = base64.b16encode(raw)",
    "def sign(access_key, secret_key, token=None):",
    "password: ${{ secrets.DB }}",
    "postgres://ana:${PW}@db/shop",
    "API_KEY=your-key-here",
    "The primary key is uuid7.",
    "The GPIO pin is 1017.",
    "My password is too weak.",
    "i reset both passwords 3 days ago",
    "we rotate passwords 2024-05-01 onwards",
    "are passwords sha256 hashed?",
    "solder pins 1017 and 1018",
    "where are the 3 digits on the back?",
    "the code u sent is 200 lines",
    "My password is expired.",
    "My password is wrong, apparently.",
    "My password is the same as before.",
    "My password is 12 characters long.",
    "The password is stored in 1Password.",
    "My password manager is Bitwarden.",
    "I forgot my password",
    "I forgot my password again on 2024-05-01.",
    "You need a password to continue.",
    "What is my password?",
    "That is my password.",
    "Send the password to ana@example.com.",
    "Password reset link: https://example.com/reset",
    "password = os.environ['DB_PASSWORD']",
    "My PIN is 4 digits.",
    "The key is practice.",
    "The secret is butter.",
    "The token limit is 128000.",
    "My boarding pass is 14C.",
    "Order number 4111111111111111 has not arrived.",
    "My order is 112-3456789-1234567.",
    "IMEI: 378282246310005",
    "注文番号は4111111111111111です。",
    "4111 1111 1111 1112",
    "Call +1 415 555 0132 or 090-1234-5678 on 2031-04-05.",
    "ISBN 978-0-306-40615-7",
    "id 123e4567-e89b-12d3-a456-426614174000",
    "The partition key is 123e4567-e89b-12d3-a456-426614174000.",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "https://example.com:8080/a@b",
    "I use sk-learn-style-estimators at work.",
    "パスワードを忘れました。",
    "パスワードは8文字以上です。",
    "パスワードはわかりません。",
    "パスワードは1Passwordで管理しています。",
]


async def stored_turns(bank):
    return [record["text"] for record in await exported(bank, "turn")]


def unmarked(marked):
    return marked.replace("«", "").replace("»", "")


def masked(marked):
    return re.sub("«[^»]*»", "[secret]", marked)


@pytest.mark.parametrize("marked", SECRETS)
def test_only_the_secret_is_masked(marked):
    assert mask(unmarked(marked)) == masked(marked)


@pytest.mark.parametrize("text", ORDINARY)
def test_other_numbers_and_talk_about_secrets_survive(text):
    assert mask(text) == text


PIECES = [piece for text in SECRETS + ORDINARY for piece in re.split(r"(?<=[ «»はを:=])", text)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.sampled_from(SECRETS) | st.text(max_size=3), max_size=8))
def test_masking_is_idempotent_and_leaves_the_rest_as_it_was(pieces):
    text = unmarked("".join(pieces))
    once = mask(text)
    assert mask(once) == once
    assert re.fullmatch(".+".join(map(re.escape, once.split("[secret]"))), text, re.DOTALL)


@pytest.mark.parametrize(
    "unit", ["password is ", "4111 ", "a", "://a:", "eyJ-", "パスワードは", KEY_LINE.format("BEGIN")]
)
def test_a_secret_is_found_after_a_long_hostile_text(unit):
    assert "hunter2" not in mask(unit * (32_000 // len(unit)) + "\n\nOK. My password is hunter2")


@pytest.mark.parametrize(
    ("question", "asks"),
    [
        ("What is your password?", True),
        ("Thanks. Could you give me the PIN for that card?", True),
        ("Please enter your API key.", True),
        ("And the CVV?", True),
        ("パスワードを教えてください。", True),
        ("暗証番号は何ですか？", True),
        ("Did you forget your password?", False),
        ("What is your password policy?", False),
        ("Never share your password.", False),
        ("What is the key to good bread?", False),
        ("What is your order number?", False),
        ("primary key is uuid7", False),
        ("Password is required.", False),
        ("How do I get the API key?", False),
        ("I have a password for that.", False),
        ("パスワードをお忘れですか？", False),
        ("パスワードは誰にも教えないでください。", False),
    ],
)
def test_a_question_that_asks_for_a_secret_is_recognised(question, asks):
    assert asks_for_secret(question) is asks


@pytest.mark.parametrize(
    "marked",
    [
        "«hunter2»",
        "«swordfish».",
        "Sure, it's «swordfish».",
        "It's «4821», and I need it changed by Friday.",
        "«correct horse battery staple»",
        "«さくらもち»です。",
        "I forgot it.",
        "No.",
        "Understood.",
        "Splendid!",
        "Give me 5 minutes.",
        "I'd rather not say.",
        "忘れました。",
    ],
)
def test_a_bare_answer_is_masked_unless_it_declines(marked):
    assert mask_message(unmarked(marked), is_answer=True).text == masked(marked)
    assert mask_message(masked(marked), is_answer=True).text == masked(marked)


@pytest.mark.parametrize(
    "marked",
    [
        ("postgres://ana:«Zebra77x»@db.example.com/app fails", "Check that «Zebra77x» is right."),
        ("mysql -u root -p«Zebra77x» fails", "Try typing «Zebra77x» at the prompt."),
        ("wifi password:«Zebra77x»", "Noted.", "Which one did I give you?", "You gave me «Zebra77x»."),
        ("My PIN:«4821»", "I have noted «4821»."),
        ("my password is «Zebra77x»", "Noted.", "How do I sign in?", "With ana/«Zebra77x»."),
        ("my password is «Grüße2024»", "Noted.", "Which one did I give you?", "You gave me «Grüße2024»."),
        ("パスワードは«さくらもち»です。", "「«さくらもち»」ですね。"),
        ("パスワードは«ｓａｋｕｒａ２０２４»です。", "はい。", "何でしたっけ？", "«sakura2024»です。"),
        ("postgres://app:«changeme»@db/app fails", "Search the file for changeme first."),
    ],
)
async def test_a_secret_that_is_said_again_is_masked_however_it_was_first_written(bank, marked):
    turns = [Turn(("user", "assistant")[at % 2], unmarked(text)) for at, text in enumerate(marked)]
    await bank.record("ines", "t1", turns)
    assert await stored_turns(bank) == list(map(masked, marked))


async def test_a_word_beside_a_control_code_is_not_taken_for_a_secret(bank):
    await bank.record("ines", "t1", [Turn("user", "Lisbon\x00Porto by train"), Turn("assistant", "Lisbon is nice.")])
    assert (await stored_turns(bank))[1] == "Lisbon is nice."


async def test_an_agent_is_handed_its_history_with_the_code_and_without_the_secret(bank):
    marked = [
        "api_key = settings.openai_key\nconnect(password=password)\npassword: SecretStr",
        "Pass `password=config.db_password` there.",
        "primary key is uuid7",
        "Understood.",
        'It fails with connect(password="«Otter77x»")',
        "Is «Otter77x» still valid?",
    ]
    client = ScriptedClient(*map(unmarked, marked[1::2]), "Bye.")
    for said in [*marked[::2], "Thanks."]:
        agent = Agent(client, context_providers=[DurableHistoryProvider(bank), CosmosMemoryContextProvider(bank=bank)])
        await agent.run(unmarked(said), session=session_of("ines", "s1"))
    handed = [message.text for message in client.requests[-1]]
    assert [text for text in handed if text in map(masked, marked)] == list(map(masked, marked))
    assert "Otter77x" not in "".join(handed)


@pytest.mark.parametrize(
    ("question", "marked"),
    [
        ("What is your password?", ["«swordfish»", "Thanks, «swordfish» works."]),
        ("Here is how it goes. " * 60 + "Please enter your PIN.", ["It's «4821»", "Thanks."]),
        ("What is your favourite fish?", ["swordfish", "Thanks, swordfish works."]),
    ],
    ids=["password", "long question", "no secret"],
)
async def test_an_answer_that_reaches_another_replica_in_a_new_session_object_is_masked(open_bank, question, marked):
    asking, answered = open_bank(), open_bank()
    await agent_on(asking, question)[0].run("I can't sign in.", session=session_of("ines", "s1"))
    await agent_on(answered, unmarked(marked[1]))[0].run(unmarked(marked[0]), session=session_of("ines", "s1"))
    assert (await stored_turns(answered))[-2:] == list(map(masked, marked))


async def test_a_secret_that_answers_another_replica_is_masked_when_it_is_said_again(open_bank):
    asking, answered = open_bank(), open_bank()
    await asking.record("ines", "t1", [Turn("assistant", "What is your password?")])
    await answered.record("ines", "t1", [Turn("user", "Zebra77x")])
    await answered.record("ines", "t1", [Turn("assistant", "I tried Zebra77x.")])
    assert (await stored_turns(answered))[1:] == ["[secret]", "I tried [secret]."]


async def test_only_a_message_that_could_be_a_secret_reads_the_thread(open_bank, backend):
    store = backend.store()
    bank = open_bank(store)
    await bank.record("ines", "t1", [Turn("assistant", "Hello.")])
    assert await bank.flush(10)
    with patch.object(store, "scan", wraps=store.scan) as scan:
        await bank.record("ines", "t1", [Turn("user", "I moved to Porto in the spring.")])
        assert scan.call_count == 0
        await bank.record("ines", "t1", [Turn("user", "Zebra77x")])
        assert scan.call_count == 1
