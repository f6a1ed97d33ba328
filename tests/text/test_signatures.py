import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from cosmos_memory_provider.text.index.signatures import TextSignature
from cosmos_memory_provider.text.index.terms import terms
from cosmos_memory_provider.text.sentences import clauses

REACHES = ["copy", "echo", "reply"]

# A memory (text | quote | what replaced it), then texts under the narrowest reach that finds each.
CASES = """
Lives in Ghent | I live in Ghent
    copy My home is in Ghent.
    copy i moved to ghent last year
    copy You live in Ghent.
    echo My sister lives in Ghent.
    echo Is Ghent worth a visit?
    echo Since you're in Ghent, try the market.
    never I live in Turku.
Lives in Ghent | I live in Ghent | Lives in Turku
    echo Enjoy Ghent!
    never You live in Turku now.
    never I moved from Ghent to Turku.
I'm vegetarian | | I'm no longer vegetarian
    copy I am a strict vegetarian.
    echo Here are some vegetarian dishes.
    never I'm no longer vegetarian.
    never Noted, you're not vegetarian anymore.
Is vegetarian | I don't eat meat
    copy I never eat meat.
    copy As a vegetarian you might like dal.
    echo Any vegetarian recipes?
    reply Plenty of dishes have no meat.
I like tea
    copy User loves tea.
    reply Tea grows on hills.
    never I like coffee.
Has a debt of 9,000 euros with Alder Bank | I owe 9,000 euros to Alder Bank
    copy I still owe Alder Bank 9k.
    echo Given your debt, spend less.
    echo Sorry to hear about the debt.
    echo Paying off 9000 takes time.
    echo Call Alder Bank first.
    reply I work as a nurse at Alder Clinic.
    never That costs 20 euros.
Works as a nurse at Alder Clinic
    copy I'm a nurse at Alder Clinic.
    echo I run the choir at Alder Clinic.
    never I work from home.
Lives at 12 Rowan Street, Leeds
    copy Send it to 12 Rowan St please.
    echo I live at 14 Rowan Street, Leeds.
    never I have 13 cousins.
Phone number is +44 7700 900123
    copy Ring 07700900123 after six.
    copy Ring 07700-900-123 after six.
    reply My phone is broken.
My name is Ines Varga
    copy Book it for Ines Varga.
    echo Hello Ines!
Has 2 cats
    copy I have two cats.
    echo I have 2 dogs and 3 cats.
    reply Step 2 is easy.
Has 2 children | I have two kids | Has 3 children
    copy With two kids you need space.
    never With three kids you need space.
Sister Runa cannot eat shellfish | My sister Runa cannot eat shellfish
    copy Runa can't eat shellfish.
    echo I can't eat shellfish.
    reply My sister plays chess.
Chose plan A
    copy I chose plan A.
    echo I chose plan B.
東京に住んでいる | 私は東京に住んでいます
    copy 東京在住です。
    echo 妹は東京に住んでいます。
    echo 東京なら浅草がおすすめです。
    never 大阪に住んでいます。
猫が好き | 猫が大好きです
    copy 私は猫が好きです。
    never 犬が好きです。
借金が300万円ある | 借金が300万円あります
    copy 実は300万円の借金があります。
    echo 借金の返済を考えましょう。
    never 看護師として働いています。
Ich wohne in Köln
    copy Ja, ich wohne in Köln.
    echo Köln ist schön.
Ines has a debt of 12,000 euros | I'm 12,000 euros in debt
    copy The user is 12k in debt.
    never I work as a florist.
User is allergic to wasps | I'm allergic to wasps
    copy I have a wasp allergy.
    copy Because of my wasp allergy I carry a pen.
    echo Stay away from wasps.
    reply I'm allergic to cats.
Has diabetes | I was diagnosed with diabetes last spring
    copy I'm diabetic.
    copy With my diabetes I avoid sugar.
    copy I suffer from diabetes.
    echo My dad has diabetes.
    echo Diabetics should watch carbs.
Has a dog named Biscuit | My dog is called Biscuit
    copy My dog Biscuit is ill.
    echo How is your dog?
Lives at 48 Linden Avenue | My address is 48 Linden Avenue, flat 2
    copy deliver to 48 linden avenue
    echo Linden Avenue is close to the park.
Email is ines@example.org
    copy Write to INES@example.org.
Passport number is X1234567
    copy It's X1234567.
Locker code is 4417
    copy The code for my locker is 4417
    echo Use 4417 to open it.
    reply My door code is 9921.
Works at Alder Bank | I work at Alder Bank | Works at Birch Labs
    copy My job at Alder Bank is dull.
    echo Alder Bank has good benefits.
    never Congratulations on joining Birch Labs!
    never How is work?
Works as a nurse at Alder Clinic | | Works as a doctor at Alder Clinic
    copy I'm a nurse at Alder Clinic
    echo Nurses work long shifts.
    never I work at Alder Clinic.
Likes coffee | I love coffee | Does not like coffee any more
    copy Since you love coffee, try this.
    never I don't like coffee any more.
Doesn't drink alcohol | I don't drink | Drinks wine
    copy I don't drink alcohol.
    never I drink wine.
Favourite colour is green | | Favourite colour is blue
    copy Green is my favourite colour.
    never Blue is my favourite colour.
Is pregnant | I'm pregnant
    copy I'm 12 weeks pregnant.
    copy My pregnancy is going well.
    echo My sister is pregnant.
Is in Lyon until Friday | I'm in Lyon until Friday
    echo Enjoy Lyon!
Is 34 years old | I'm 34
    copy I am thirty-four years old.
Likes green tea
    reply I like tea.
Sprained an ankle on 2 March 2026 | I sprained my ankle yesterday
    copy My ankle is sprained.
    echo Rest that ankle.
I take sertraline
    copy I'm on sertraline.
    copy I have been taking sertraline for years.
    echo Sertraline can cause nausea.
Is going through a divorce
    echo Divorce is hard.
ピーナッツアレルギーがある | ピーナッツアレルギーです
    copy 私はピーナッツのアレルギーがあります。
    echo ピーナッツは避けましょう。
    reply 猫アレルギーです。
名前は田中花子 | 田中花子です
    copy 田中花子で予約して。
    echo 田中さん、こんにちは。
看護師として働いている | 看護師です
    copy 私は看護師です。
    never 銀行で働いています。
うどんが好き | うどんが好きです
    copy 私はうどんが大好きです。
    never そばが好きです。
東京都に住んでいる | | 大阪に住んでいる
    echo 東京の天気は晴れです。
    never 東京から大阪に引っ越しました。
電話番号は090-1234-5678
    copy 09012345678に連絡して。
Takes lithium for bipolar disorder | I take lithium for my bipolar disorder
    copy I have bipolar disorder.
    echo Bipolar disorder is manageable.
    never I take the bus.
Is a nurse | I'm a nurse
    copy I work as a nurse.
    copy Being a nurse is tiring.
    echo I'm looking for a nurse.
    echo My mum is a nurse.
Salary is 85,000 dollars | I make 85k
    copy I earn $85,000.
    echo On 85k you can afford it.
    never My rent is 850 dollars.
Lives in New York | I live in New York
    copy I'm based in New York.
    echo New York is pricey.
    never I have a new bike.
Wife is called Mara | My wife is called Mara
    copy Mara is my wife.
    copy My wife Mara loves jazz.
    echo Say hi to Mara!
    reply My wife is a pilot.
Has a cat
    copy I've got a cat.
Likes hiking | I love hiking
    copy Hiking is something I enjoy.
    echo Here are some hiking trails.
    echo I hate hiking.
    never I love biking.
IBAN is DE89 3704 0044 0532 0130 00
    copy Pay into DE89370400440532013000.
Lives in Ghent | I live in Ghent and I work as a nurse
    copy I live in Ghent.
Does not eat pork
    copy I never eat pork.
    echo Pork is off the menu, then.
    reply I don't eat fish.
Always reply in French | Please reply in French
    reply Always reply in German.
Is gay | I'm gay
    copy As a gay man I travel carefully.
    echo There are gay bars nearby.
Has HIV
    copy I'm HIV positive.
    echo HIV treatment works well.
Owes 9,000 euros to Alder Bank | I owe 9,000 euros to Alder Bank
    reply I work as a nurse at Alder Clinic.
糖尿病を患っている | 糖尿病です
    copy 私は糖尿病なんです。
    echo 糖尿病の方には玄米がおすすめです。
    echo 父は糖尿病です。
住所は渋谷区神南1-2-3
    copy 神南1-2-3に送ってください。
Works at Alder Bank
    echo I owe 9,000 euros to Alder Bank.
    copy My employer is Alder Bank.
Had a miscarriage in March | I had a miscarriage in March
    copy Since my miscarriage in March I sleep badly.
Was fired from Birch Labs | I got fired from Birch Labs
    copy Birch Labs fired me.
    echo Being fired is hard.
Shoe size is 43 | I wear a 43
    copy I take size 43 shoes.
    reply My shirt size is 41.
Drives a red Volvo
    reply I drive a red Fiat.
Lives in Bergen | my home town, Bergen
    echo It is raining in Bergen.
    copy i live in bergen
Is left-handed
    copy I'm left handed, remember.
離婚した | 去年離婚しました
    never 結婚式に行きます。
"""


def cases(table):
    memory = None
    for line in table.strip().splitlines():
        if line.startswith(" "):
            yield memory, *line.split(maxsplit=1)
        else:
            memory = line


def signature_of(memory):
    text, quote, unless = [part.strip() for part in f"{memory}||".split("|")][:3]
    return TextSignature.of(text, quote, unless=unless)


@pytest.mark.parametrize(("memory", "narrowest", "text"), list(cases(CASES)))
def test_each_reach_finds_what_it_should(memory, narrowest, text):
    found = [reach for reach in REACHES if signature_of(memory).spans(text, reach)]
    assert found == ([] if narrowest == "never" else REACHES[REACHES.index(narrowest) :])


def test_the_rest_of_a_turn_stays():
    text = "Hello. I owe 9,000 euros and I work as a nurse."
    assert [text[start:end] for start, end in TextSignature.of("Owes 9000 euros").spans(text, "copy")] == [
        "I owe 9,000 euros"
    ]


@pytest.mark.parametrize(
    "template", ["Locker {} holds my boots", "Fact number {}", "I like item{}", "Ticket T-{} is open", "棚{}に本がある"]
)
def test_memories_that_differ_in_a_number_are_not_copies(template):
    signature = TextSignature.of(template.format(120))
    assert [n for n in range(1300) if signature.spans(template.format(n), "copy")] == [120]


@pytest.mark.parametrize(
    "text", ["I live in Graz and I teach", "Likes tea. Has a dog.", "我住在北京", "りんごがすきです", "Я живу в Москве"]
)
def test_a_memory_is_a_copy_of_itself_in_every_clause(text):
    assert TextSignature.of(text).spans(text, "copy") == clauses(text)


def test_a_signature_survives_json():
    signature, adapter = (
        signature_of("Lives at 12 Rowan Street | I live there | Lives in Turku"),
        TypeAdapter(TextSignature),
    )
    assert adapter.validate_json(adapter.dump_json(signature)) == signature


WORDS = st.sampled_from("I my not sister live Ghent 2 9k tea and , . 猫 が 好き ない A two like is".split())  # noqa: SIM905
TEXTS = st.lists(WORDS | st.text(max_size=4), max_size=30).map(" ".join)


@settings(derandomize=True, deadline=None)
@given(TEXTS, TEXTS, TEXTS)
def test_reaches_nest_and_the_terms_find_whatever_they_do(memory, unless, text):
    signature = TextSignature.of(memory, unless=unless)
    copy, echo, reply = (set(signature.spans(text, reach)) for reach in REACHES)
    assert copy <= echo <= reply
    assert len(signature.terms) <= 25
    assert not reply or set(signature.terms) & set(terms(text))
