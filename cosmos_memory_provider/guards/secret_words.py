# ruff: noqa: SIM905
"""What secrets look like, what they are called, and what people say about them without giving them away."""

import re

VENDOR_KEYS = "|".join(
    [
        r"sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{16,}",  # OpenAI, Anthropic and their imitators
        r"(?:[sr]k_(?:live|test)|whsec)_\w{10,}",  # Stripe
        r"(?:gh[pousr]|github_pat)_\w{20,}|glpat-[\w-]{16,}",  # GitHub, GitLab
        r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
        r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
        r"(?:xox[abeprs]|xapp)-[\w-]{10,}",  # Slack
        r"SG\.[\w-]{16,}\.[\w-]{16,}|SK[0-9a-f]{32}\b",  # SendGrid, Twilio
        r"(?:hf|npm|gsk|r8|shpat|shpss|dop_v1|lin_api|ntn)_[A-Za-z0-9]{24,}|(?:pypi|xai|pplx)-[\w-]{32,}",
        r"dapi[0-9a-f]{32}\b|hvs\.[\w-]{20,}|\d{8,10}:AA[\w-]{30,}",  # Databricks, Vault, Telegram
        r"(?<![+/])[A-Za-z0-9+/]{86}==|[\w.~-]{3}\dQ~[\w.~-]{31,34}",  # Azure account keys and client secrets
        r"[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{26}",  # Azure AI services
        r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",  # JSON web tokens
    ]
)
CARD_NUMBERS = "|".join(
    [
        r"4\d{12}(?:\d{3}){0,2}",  # Visa
        r"(?:5[0-8]|2[2-7])\d{14}",  # Mastercard, Maestro, Mir
        r"3[47]\d{13}",  # American Express
        r"3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?",  # Diners Club
        r"35(?:2[89]|[3-8]\d)\d{12,15}",  # JCB
        r"6[02-7]\d{14,17}",  # Discover, UnionPay, RuPay
    ]
)
OTHER_NUMBERS = (
    r"\b(?:order|tracking|imei|isbn|serial|invoice|reference|ref|ticket|booking|shipment|parcel|phone|iccid|barcode)\b"
    r"(?! (?:with|on|using|it|to)\b)"
    r"|(?:注文|追跡|伝票|問い?合わ?せ|予約|製造|シリアル|電話|請求書|受付|会員)(?:番号|ID)"
)

PHRASES = r"pass[ -]?phrase|(?:seed|recovery|secret) (?:phrase|words)"
PASSWORDS = r"pass[ -]?(?:word|code)|passwd|pwd?|(?<=_)pass|pass(?=[:=])|(?:wi-?fi|wpa2?) (?:key|pass|code)"
CODES = (
    r"pin(?:[ _-]?(?:code|number))?|cv[vc]2?(?: code| number)?|otp"
    r"|(?:security|verification|one[ -]time|2fa|mfa|unlock|backup|recovery) code"
)
KEYS = (
    r"(?:api|access|secret|private|account|sharedaccess|subscription|licen[sc]e|auth|master|primary)[ _-]?key"
    r"|(?:access|auth|api|refresh)?token|(?:client)?secret(?!\])|credentials?|key"
)
PASSWORDS_JA = "パスワード|ﾊﾟｽﾜｰﾄﾞ|ぱすわーど|パスフレーズ|パスコード|パスワ|合言葉|暗号化キー"
CODES_JA = "暗証番号|(?:セキュリティー?|認証|確認|PIN|ピン|ワンタイム)コード|PIN番号"
KEYS_JA = "(?:API ?|アクセス|シークレット|ライセンス)キー|トークン|シークレット|秘密鍵"

UNITS = r"(?:char|digit|letter|word|bit|byte|day|week|month|year|time|minute|hour|dollar|yen)s?\b|[文桁日回年個円]"
PLACEHOLDER = re.compile(
    r"[*•]{3,}(?![\w*])|<[\w -]{1,40}>|\$\{|\{\{|\$[A-Z_]{3,40}\b(?![a-z\d])|os\.|process\.env"
    r"|[a-z_.]{3,40}\(|(?:None|null|str|string|true|false)\b|https?://|~?/[a-z.]{2,20}/"
)
EVERYDAY_SHAPES = re.compile(
    r"\d+-[a-z]+|\d{4}-\d\d-\d\d|\d+(?:st|nd|rd|th|[ap]m)|[a-z]+-(?:to|of|in|and)-[a-z]+|[\w.+-]{1,64}+@[\w-]++\.[a-z.]+"
    r"|(?i:1password|lastpass|keepass(?:xc)?|icloud|iphone|ipad|github|paypal|linkedin|oauth2?|base64|(?:sha|aes)-?256)"
)

GRAMMAR = frozenset(
    """a about after all also an and any anything are as at be because been before being both but by can could did do
    does everything for from had has have he her here his how i if in into is it its just like me more most much my no
    none not nothing now of off on only or our out over she so some something somewhere still than that the their them
    there these they this those to too under up us very was we were what when where which who why will with would you
    your don't can't won't i'm it's that's""".split()
)
TALK = frozenset(
    """alphanumeric attached awful bad below above best better blank broken case-sensitive common complex confidential
    correct crucial different difficult due dumb easy easier elsewhere empty enough essential false fine forgotten
    garbage gone good great hard harder hidden important incorrect insecure invalid key known lame long longer lost
    mandatory mine necessary needed never new nope obvious off ok okay old older one optional perfect personal poor
    pretty private public quite random rather ready reset right rubbish safe safer same secret secure sensitive sent
    set short shorter shown similar simple solid sorry stolen strong stronger stupid super sure taken thanks tricky true
    unique unknown unsafe used valid way weak weaker weird worse written wrong yes yeah yep yours done cancel skip
    wait hmm hello hi forgot forget security help dunno later""".split()
)
TALK_ENDINGS = re.compile(r"(?:..[^e]ed|...ing|...ly|[ai]ble|less|ful|ous|ive|ory)$")
TALK_JA = re.compile(
    "ない|ません|ます|ました|たい|忘れ|わすれ|わから|ひみつ|ヒミツ|内緒|秘密|どれ|どこ|なん|なに|これ|それ|あれ|いつも|まだ|もう"
    "|リセット|ロック|エラー|メモ|シンプル|ランダム|バラバラ|ダメ|だめ|ください|はい|いいえ|必要|不明|最低|最大|同じ|おなじ"
)
DATA_KEY = re.compile(r"(?:partition|foreign|cache|sort|row|idempotency|public|object|issue)[ _-]?$", re.IGNORECASE)
CHANGED = re.compile(r"\b(?:chang|set|reset|updat|switch)", re.IGNORECASE)

# "Your password" is asked for; "your password policy" is not.
AFTER_A_REQUEST = re.compile(
    r"\s?(?:$|[\n?.,:;!()]|[でだにと]|(?:for|to|on|of|so|here|below|again|please|now|and|or|is|you|would|do|did|that"
    r"|from|in|we|if|btw|by)\b)",
    re.IGNORECASE,
)
WARNING = re.compile(r"\b(?:never|not|don't|won't)\b", re.IGNORECASE)
BARE_ANSWER = re.compile(
    r"\s{0,4}(?:(?:sure|ok|okay|yes|yeah|oh|um|はい|ええと)[,.!、。] ?)?"
    r"(?:i think )?(?:it's |it is |its |that's |try |use )?"
    r"[\"'`「]?([^\W\d_][\w'-]{1,60}?(?: [\w'-]{1,20}){0,23}?)[\"'`」]?(?:です|だよ)?(?:[.,!。、\n]|\s{0,4}$)",
    re.IGNORECASE,
)
