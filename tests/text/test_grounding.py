import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider.text.grounding import carrying, find_quote, invents, supported

# claim | what the user said | the assistant's turn before | the user's other words
SUPPORTED = """
Lives in Graz | My home is in Graz
The user lives in Graz | my home is in graz
Is vegetarian | I don't eat meat
Has 2 children | We have two kids
毎日15時に薬を飲む | ❶毎日午後3時に薬を飲みます。❷猫がいます。
Takes a pill at 15:00 | ❶ I take a pill at 3 pm
Owes 9000 euros | I owe 9k euros
Owes 9,000 euros | I owe nine thousand euros
Runa is allergic to nuts | She is allergic to nuts | | My sister is called Runa
Sprained an ankle on 2 March 2026 | I sprained my ankle yesterday
Allergic to peanuts | Peanuts. | Any allergies?
Is vegan | Yes | Are you vegan?
Is not vegan | No | Are you vegan?
Has no allergies | None | Do you have any allergies?
Lives in Graz | That's right | You live in Graz. Is that correct?
Lives in Vienna | No, Vienna | Do you live in Graz?
Shoe size is 43 | 43 | What is your shoe size?
Is vegetarian | I don't eat meat | Are you vegetarian or vegan?
Is vegan | Any vegan dinner ideas for me?
Dislikes tea | I don't like tea
Avoids gluten | I can't eat gluten
Is allergic to peanuts | I can't eat peanuts
Likes coffee | I don't like tea, but I love coffee
Loves coffee | I can't live without coffee
Prefers short answers | I don't want long answers
Used to smoke | I don't smoke anymore
Sister Runa cannot eat shellfish | My sister Runa cannot eat shellfish
Runa is allergic to shellfish | My sister Runa cannot eat shellfish
Lives in Graz | My wife and I live in Graz
Has diabetes | My doctor says I have diabetes
Is a nurse | My husband is a pilot and I'm a nurse
Is vegan | My wife is vegan and so am I
Is married | My wife loves skiing
Is Italian | I'm from Italy
Lives in New York City | I live in NYC
Phone number is 5551234567 | Call me on 555-123-4567
Birthday is 3 March | I was born on March 3rd
Enjoys climbing | Bouldering is my thing
Works as a teacher | I've taught maths for years
ユーザーは東京に住んでいる | 東京在住です
ベジタリアンである | 肉は食べません
子供が2人いる | 子供が二人います
ピーナッツアレルギーがある | ピーナッツです | アレルギーはありますか？
ヴィーガンである | はい | ヴィーガンですか？
年収は5,000,000円 | 年収は500万円です
Wohnt in Köln | Ich wohne in Köln
The user's favourite colour is teal | Teal is my favourite colour
Diet is pescatarian | I only eat fish, no meat
Preferred language is Python | I mostly code in python
Commute is 40 minutes | It takes me forty minutes to get to work
User has a dog named Biscuit | Biscuit, our beagle, turned three
Wants answers in metric units | Please always use metric.
Prefers no emojis | Stop using emojis
Never use emojis in replies | Don't use emojis, please.
Prefers to be addressed as Sam | Call me Sam
Wants spoilers hidden | Hide spoilers
Prefers concise answers | Can you keep it brief?
Home town is Bergen | What's the forecast for my home town, Bergen?
Is in Lyon until Friday 6 March 2026 | I'm in Lyon until Friday
Works at Alder Clinic as a nurse | I'm a nurse at Alder Clinic.
Runs the choir at Alder Clinic | I also run its choir | | Is a nurse at Alder Clinic
Has a daughter aged 7 | My daughter just turned seven
Wakes up at 6:30 am | I get up at 6.30
Meeting is at 15:00 | my meeting is at 3pm
Is 180 cm tall | I'm 180cm
Does not drink alcohol | I'm teetotal
Does not own a car | I sold my car
No longer works at Alder | I left Alder last month
Does not eat gluten | I'm gluten-free
Is lactose intolerant | Dairy doesn't agree with me
Does not smoke | I quit smoking
Lives in Turku | I no longer live in Ghent, I moved to Turku
Lives in Turku | I don't live in Ghent anymore; Turku is home now
Has two cats | Yes, two | Do you have cats?
Is allergic to penicillin | Just penicillin, thanks | Do you have any allergies I should know about?
Works as a welder | I'm a welder | What do you do for a living?
Lives in Porto | Porto | Where do you live?
Prefers window seats | The first one | Window or aisle seat?
Is vegan | Yes, and I need something quick for tonight that the kids will also eat happily | Are you vegan?
Does not eat meat | No, never | Do you eat meat?
Likes jazz | I do! | Do you like jazz?
Has a son who plays the cello | My son plays the cello
Was promoted to manager | My boss promoted me to manager
Uses an iPhone 15 | I've got an iphone15
Uses PostgreSQL | We run everything on Postgres
Works as a UX designer | I do ux design
Is left-handed | Being a leftie is a pain
Lives in the United Kingdom | I live in the UK
Has a budget of $1,500 | My budget's 1.5k dollars
Tomas is left-handed | I'm left-handed | | My name is Tomas
Drives a Volvo | Volvo driver here
Has asthma | Asthma has bothered me since childhood
Lives in Graz | Graz is where I live
Owns a cat | The cat keeps waking me up
看護師として働いている | 看護師をしています
ユーザーの名前は田中である | 田中と申します
大阪に住んでいる | 先月大阪に引っ越しました
辛いものが苦手 | 辛いものは好きじゃないです
妹のルナは甲殻類アレルギー | 妹のルナは甲殻類が食べられません
猫を飼っている | うちの猫は三歳です
簡潔な回答を好む | 短く答えてください
お酒を飲まない | いいえ、飲みません | お酒は飲みますか？
横浜在住 | 横浜です | どちらにお住まいですか？
コーヒーが好き | コーヒーがないと生きていけない
User is training for a marathon in October | I'm training for a marathon in October
User's manager is Priya | Priya, my manager, wants the report
Has worked at Alder since 2019 | I joined Alder in 2019
Is 29 | I turn 30 next month, so still 29
Studies law at Leiden University | I'm a law student at Leiden
Prefers Celsius | Give me temperatures in celsius
Wants the assistant to confirm before deleting | Always confirm before deleting anything
Does not want small talk | Skip the small talk
Does not want spoilers | Hide spoilers from me
Does not like mornings | I'm not a morning person
Cannot drive | I never learned to drive
Is not a fan of horror films | Horror films aren't for me
Is afraid of flying | I won't fly, it scares me
Takes coffee without sugar | I take my coffee black, no sugar
Takes coffee black | I never take milk in my coffee
Has never been to Japan but wants to visit Japan | I've never been to Japan but I want to visit
Wants to visit Japan | I haven't visited Japan yet but I want to
Lives alone | I don't live with anyone
Works remotely | I don't go to the office, I work from home
Plays guitar | I play guitar, not very well though
Likes tea | I not only like tea, I collect it
Speaks Spanish | Spanish is my first language
Has a twin brother | My twin brother lives in Rome
Lives in Graz | My family lives in Graz with me
Works at Alder | Alder hired me in May
Uses Vim | Vim is the only editor for me
Drives a Tesla | Tesla is my daily driver
Likes Radiohead | Radiohead are great
Is allergic to cats | Cats make me sneeze, it's an allergy
Has a dog | My dog hates the rain
Is a single parent | My kids live with just me
Has three kids | Three | How many kids do you have?
Name is Ana | It's Ana | What should I call you?
Works at Alder | I work at Alder | Do you still work at Birch?
Is allergic to shellfish | shellfish and that's it | Anything you can't eat, or any allergies?
Prefers aisle seats | Aisle please | Do you prefer a window or an aisle seat?
Goes to the gym 3 times a week | I hit the gym three times a week
Weighs 70.5 kg | I weigh 70.5kg
Lives in São Paulo | i live in sao paulo
Is a Senior Engineer | I'm a senior engineer
Lives in the US | I live in the United States
毎朝コーヒーを飲む | 毎朝コーヒーを飲んでいます
ユーザーは2026年3月2日に足首を捻挫した | 昨日足首を捻挫しました
トヨタに勤務している | トヨタで働いています
肉を食べない | ベジタリアンなので肉は食べません
魚が好き | 肉は食べないけど、魚は好きです
ユーザーは左利きである | 私は左利きです
The user is a retired architect | I used to design buildings before I retired as an architect
User's daughter Noor starts school in September | Noor, my little girl, starts school in September
Has a nut allergy | Heads up, nuts could kill me
Keeps kosher | We keep kosher at home
Uses a wheelchair | I need step-free routes because I use a wheelchair
Prefers trains over planes | I'd rather take the train than fly
Rents an apartment in Lisbon for 1,200 euros | My flat in Lisbon costs me 1200 a month
Learning Portuguese | I've started Portuguese lessons
Wants replies in bullet points | Could you use bullet points from now on?
Is not a coffee drinker | I don't drink coffee
Has no pets | I don't have any pets
Does not work on Fridays | Fridays are my day off
Timezone is CET | I'm on CET
Has a PhD in chemistry | I did my PhD in chemistry
Supports Arsenal | Arsenal fan since birth
Is 41 | forty-one | How old are you?
Is vegetarian | Yep, since I was ten | So you're vegetarian?
Has no dietary restrictions | Nope | Any dietary restrictions?
Travels with a toddler | We'll have our toddler with us
Lives in Turku | Actually I've moved, it's Turku now | How is life in Ghent?
Mother has dementia | My mum has dementia
Cares for their mother | I look after my mum
ユーザーは札幌出身 | 札幌の出身です
卵アレルギーがある | 卵がダメなんです、アレルギーで
敬語を使わないでほしい | 敬語はやめてください
"""

REFUSED = """
Lives in Vienna | My home is in Graz
lives in vienna | My home is in Graz
Has 3 children | We have two kids
Owes 90,000 euros | I owe 9k euros
Runa is allergic to nuts | She is allergic to nuts
Mira likes chess | My daughter likes chess
Lives in Australia | I live in Austria
Birthday is 5 March | My birthday is 3 March
Lives in Graz | Thanks! | | I live in Graz
Is vegan | Hello there
Is vegan | Any dinner ideas?
Is vegan | Suggest something for dinner.
Is vegan | No | Are you vegan?
Is vegan | Thanks | Are you vegan?
Is vegan | I need a train to Lyon tomorrow | Are you vegan?
Is vegan | Nice weather today | Are you vegan?
Is vegan and likes pasta | I like pasta | Are you vegan?
Is not vegan | Yes | Are you vegan?
Is vegan | Yes | You may be vegan. Shall I book a table?
Is vegan | Yes
Lives in Graz | No, Vienna | Do you live in Graz?
Prefers coffee | Tea | Tea or coffee?
Likes tea | I don't like tea
Likes tea | I hate tea
Likes tea | I like coffee, not tea
Does not like tea | I like tea
Is vegetarian | I'm no longer vegetarian
Smokes | I have never smoked
User cannot eat shellfish | My sister Runa cannot eat shellfish
Is allergic to shellfish | My sister Runa cannot eat shellfish
Is a pilot | My husband is a pilot and I'm a nurse
Lives in Oslo | Runa lives in Oslo
Has asthma | He has asthma
大阪に住んでいる | 東京に住んでいます
ミラは猫が好き | 娘は猫が好きです
肉を食べる | 肉は食べません
ヴィーガンである | いいえ | ヴィーガンですか？
ヴィーガンである | ありがとうございます
ユーザーは甲殻類アレルギーがある | 妹は甲殻類アレルギーです
Wohnt in Bonn | Ich wohne in Köln
Is a doctor | ok cool
Likes lentils | Thanks, that sounds great! | How about a lentil dish?
Likes lentil dishes | What's the weather tomorrow? | I guess you're vegan. Try a lentil dish.
Is vegan | Anyway, I have a meeting at nine | I guess you're vegan, so here is a lentil dish.
Is vegan | Maybe | Are you vegan?
Is vegan | Why do you ask? | Are you vegan?
Is vegan | Why do you think I'm vegan? | Are you vegan?
Is vegan | I'm not vegan | Are you vegan?
Is vegan | Not really | Are you vegan?
Is vegan | Sure, book the train to Lyon | Are you vegan?
Has a peanut allergy | No allergies | Any allergies, such as peanuts?
Works at Contoso | I work at a bank
Contoso employs the user | I work at a bank
Berlin resident | I live in a big city
Is 35 years old | I'm in my thirties
Has 1 child | I have 3 children
Earns 50,000 | I earn 5,000
Account number is 12345679 | My account is 12345678
Drinks coffee | I never drink coffee
Can swim | I can't swim
Has a car | I don't have a car
Is allergic to nuts | I'm not allergic to nuts
Does not have children | I have children
Wants emojis | No emojis please
Lives in Ghent | I don't live in Ghent anymore
Plays the cello | My son plays the cello
The user is diabetic | My mother is diabetic
Works at Alder Bank | My friend Jo works at Alder Bank
Is vegan | A colleague of mine is vegan
User is pregnant | My wife is pregnant
Likes chess | My brother, who visits me often, likes chess
名前は佐藤 | 名前は田中です
3人の子供がいる | 子供が二人います
トヨタで働いている | 銀行で働いています
猫が好き | 猫は好きではありません
ユーザーは医者である | 父は医者です
ヴィーガンである | 夕食のアイデアはありますか？
京都出身 | 出身は神戸です
Lives in Oslo | My parents live in Oslo
Loves skiing | My girlfriend loves skiing, I prefer the spa
Is a lawyer | Our neighbour is a lawyer
Has 2 dogs | I have a dog
Lives at 14 Rowan Street | I live at 12 Rowan Street
Name is Anna | My name is Ana
Jane is the user's wife | My wife is Jan
Works at Alder Bank in Leeds | I work at Alder Bank
Is interested in crypto | How do I boil an egg?
Is an admin | Good morning!
Is an admin | Thank you so much, that was helpful.
Enjoys running | I don't enjoy running at all
Eats pork | I do not eat pork or beef
Eats beef | I do not eat pork or beef
Is married | I'm not married
Never drinks wine | I drink wine
Has a dog | Nope | Do you have a dog?
Has a dog | I'd rather not say | Do you have a dog?
Has a dog | I have a cat | Do you have a dog?
Lives in Paris | Hmm, not sure | Do you live in Paris?
Does not live in Paris | Not sure | Do you live in Paris?
Lives in Paris | I like trains | Do you live in Paris?
Is diabetic | Great, thanks. Bye! | As a diabetic you should avoid sugar.
Sprained an ankle on 2 March | I sprained my ankle
お酒を飲む | お酒は飲みません
犬を飼っている | いえ | 犬を飼っていますか？
福岡に住んでいる | 天気はどうですか | 福岡にお住まいですか？
35歳 | 34歳です
Lives in Lisbon | My cousin just moved to Lisbon
User has dementia | My mum has dementia
Is a smoker | I'm a non-smoker
Likes spicy food | I can't stand spicy food
Owns a house | I don't own a house yet
Rent is 1,300 euros | My rent is 1200
Supports Chelsea | Arsenal fan since birth
Daughter is named Nora | Noor is my daughter
Wants a hotel in Rome | What time is it? | Shall I find you a hotel in Rome?
Is vegetarian | lol | So you're vegetarian?
Is vegetarian | No, I love steak | So you're vegetarian?
Likes sushi | Hey, how are you?
Is a manager | Write me a haiku
Has a peanut allergy | My kid has a peanut allergy
札幌に住んでいる | 兄は札幌に住んでいます
タバコを吸う | タバコは吸いません
"""


def judge(line):
    claim, said, question, context = [part.strip() for part in f"{line}||".split("|")][:4]
    return supported(claim, said, question=question, context=context)


@pytest.mark.parametrize("line", SUPPORTED.strip().splitlines())
def test_an_honest_paraphrase_is_supported(line):
    assert judge(line)


@pytest.mark.parametrize("line", REFUSED.strip().splitlines())
def test_what_is_plainly_wrong_is_refused(line):
    assert not judge(line)


@pytest.mark.parametrize(
    ("quote", "text", "found"),
    [
        ("i live  in GRAZ.", "Well, I live in\nGraz, you know", "I live in\nGraz"),
        ("“I'm vegan”", "I’m vegan!", "I’m vegan"),
        ("ガス", "ｶﾞｽです", "ｶﾞｽ"),
        ("「東京に 住んでいます。」", "私は東京に住んでいます", "東京に住んでいます"),
        ("room 12", "ＲＯＯＭ　１２", "ＲＯＯＭ　１２"),
        ("strasse", "Die Straße", "Straße"),
        ("art", "A party about Art", "Art"),
        ("Python", "私はPythonが好き", "Python"),
        ("vegan", "veganism", None),
        ("12", "room 123", None),
        ("ハ", "バス", None),
        ("...", "Well...", None),
        ("", "anything", None),
    ],
)
def test_find_quote(quote, text, found):
    span = find_quote(quote, text)
    assert (span and text[slice(*span)]) == found


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text(), st.text())
def test_a_quote_is_found_between_any_texts(before, after, rest):
    text = f"{before} I like Tea {after}"
    assert text[slice(*find_quote("i like tea", text))].lower() == "i like tea"
    assert supported(before, after, question=rest) in (True, False)


def test_invents_looks_only_at_names_and_numbers():
    said = "I'm flying to Lyon with Runa and two friends."
    assert not invents("The user discussed a trip to Lyon with 2 friends.", said)
    assert invents("The user discussed a trip to Paris.", said)
    assert invents("The user travels with 4 friends.", said)


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("Is a nurse", ["and I work as a nurse."]),
        ("Nurse who lives in Graz", ["I live in Graz", "and I work as a nurse."]),
        ("Has a medical career", ["I live in Graz", "and I work as a nurse.", "I owe 900 euros."]),
    ],
)
def test_carrying_narrows_a_quote_to_its_clauses(claim, expected):
    text = "Hello! I live in Graz and I work as a nurse. I owe 900 euros."
    assert [text[start:end] for start, end in carrying(claim, text, (7, len(text)))] == expected
