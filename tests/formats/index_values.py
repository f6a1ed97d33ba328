"""What the stored format derives from a text. `python -m tests.formats.index_values` prints it for a new specimen."""

import json
from dataclasses import asdict

from cosmos_memory_provider.storage.records import lookup_terms
from cosmos_memory_provider.text.index.signatures import TextSignature
from cosmos_memory_provider.text.index.slots import slots
from cosmos_memory_provider.text.index.statements import gist
from cosmos_memory_provider.text.index.terms import index_terms

TEXTS = [
    "I live in Graz.",
    "ive moved to São Paulo last month",
    "My name is Anna-Lena van der Berg",
    "call me Jo",
    "I work at Müller & Söhne as a night nurse",
    "I'm a data engineer",
    "Works for the NHS.",
    "I don't eat pork, and my wife isn't vegetarian anymore",
    "My sister Maria Lopez lives at 12 Elm Street",
    "email is jo.k+shop@example.org, phone +44 7700 900123",
    "IBAN DE89 3704 0044 0532 0130 00",
    "Takes metformin 1000 mg twice daily",
    "has two kids and twenty-three chickens",
    "Never use semicolons!!",
    "I like C++ but hate C#",
    "running, studies, boilers, stopped, happily, libraries",
    "We deploy on k8s w/ Terraform v1.9",
    "I'm in Osaka until 5 September 2026",
    "I used to smoke",
    "ＦＵＬＬＷＩＤＴＨ ｶﾀｶﾅ 😀",
    "私は札幌に住んでいます。",
    "名前は山田太郎です",
    "トヨタでエンジニアとして働いています",
    "そばアレルギーがあるので、そばは食べられません",
    "儿子上二年级",
    "저는 서울에 살아요",
    "me operaron ayer en Málaga",
    "Живу в Одессе",
    "",
]


def derived(text):
    values = {
        "terms": index_terms(text),
        "gist": gist(text),
        "slots": {
            slot: sorted(held) if isinstance(held, set | frozenset) else held for slot, held in slots(text).items()
        },
        "lookup": lookup_terms(text),
        "trace": asdict(TextSignature.of(text, f"Well, {text}", unless="I live in Cork.")),
    }
    return json.loads(json.dumps({"text": text, **values}))


if __name__ == "__main__":
    for each in TEXTS:
        print(json.dumps(derived(each), ensure_ascii=False))
