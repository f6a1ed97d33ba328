import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cosmos_memory_provider.text.index.statements import gist, repeats

SAME = """
I'm left-handed. | User is left handed
As I said, I am left-handed, by the way | Is left-handed
I live in Ghent | I live in Ghent again
My home is in Ghent | Lives in Ghent
I'm living in Ghent now. | The user lives in Ghent.
I love hiking | User enjoys hiking
I really like jazz! | i'm a big fan of jazz
I have two kids | Has 2 children
I don't eat pork | The user does not eat pork
I can't swim | User cannot swim
My name's Ana | The user's name is Ana
I work for Alder Bank | Works at Alder Bank
I work as a nurse | User is a nurse
I owe 9,000 euros | Owes 9k euros
Please remember that I take my coffee black | User takes their coffee black
I'm 34 years old | User is thirty-four
I collect stamps | User collects stamps
I study law | Studies law
My sister lives in Oslo | The user's sister lives in Oslo
I've got a cat | User has a cat
私は東京に住んでいます。 | 東京に住んでる
猫が大好きです | ユーザーは猫が好きだ
お酒は飲みません | お酒は飲まない
毎朝走ります | 毎朝走る
肉を食べます | 肉を食べる
ちなみに、左利きです。 | 私は左利きだよ
学生ではありません | 学生じゃない
Ich wohne in Köln. | ich wohne in köln
I'm allergic to peanuts | User has a peanut allergy
I am allergic to peanuts, remember? | Allergic to peanuts
Just a reminder: I'm vegetarian | User is a vegetarian.
I'm still a nurse | I am a nurse
I do like tea | Likes tea
Like I said, I drive a Volvo | Drives a Volvo
I prefer window seats | The user prefers window seats
I speak French and play chess | Speaks French and plays chess
My favourite colour is green | User's favorite color is green
I watch anime | Watches anime
I'm based in Oslo | User lives in Oslo
Always answer in French | Please always answer in French.
I own a boat | User owns a boat
I'm left-handed, as you know | I'm left handed
I never eat pork | User never eats pork
Just so you know, I have asthma. | Has asthma
僕はエンジニアです | ユーザーはエンジニアである
犬を飼っています | 犬を飼っている
テニスをします | テニスをする
英語を話します | 英語を話す
ピーナッツアレルギーがあります | ピーナッツアレルギーがある
寿司が好きなんです | 寿司が好きです
I'm a teacher. | The user is a teacher
I go running | User goes running
I have 2 cats | I've got two cats
I don't drive | Doesn't drive
I reside in Bern | Lives in Bern
FYI I am colour-blind | User is color blind
My birthday is 3 March | User's birthday is 3 March
I enjoy cooking a lot | Likes cooking
I still live in Ghent | User lives in Ghent
I'm from Peru | User is from Peru
猫を飼ってます | 猫を飼っています
私の名前は田中です | 名前は田中
I'm a night owl, by the way | User is a night owl
I work in marketing | Works in marketing
I adore Thai food | Loves Thai food
I am learning Dutch | User is learning Dutch
I wear glasses | Wears glasses
As I mentioned, my wife is Mara | The user's wife is Mara
I don't have a car | User has no car
ワインが好きです | ワインが好き
"""

DIFFERENT = """
I like tea | I don't like tea
I chose plan A | I chose plan B
I take vitamin A daily | I take vitamin daily
I have 2 cats | I have 3 cats
My sister lives in Ghent | I live in Ghent
I used to live in Ghent | I live in Ghent
I lived in Ghent | I live in Ghent
I was a nurse | I am a nurse
I will live in Ghent | I live in Ghent
Prefers tea to coffee | Prefers coffee to tea
I like tea | I like green tea
I write C++ | I write C#
My blood type is A+ | My blood type is A-
My blood type is A | My blood type is O
My balance is -50 | My balance is 50
The dose is 1.5 mg | The dose is 15 mg
I earn $500 | I earn €500
Andreas likes tea | Andrea likes tea
My wife is Jan | My wife is Jane
I am from Ghent | I am in Ghent
I have a dog | I am a dog
My boss owes me 50 | I owe my boss 50
She is a nurse | I am a nurse
I am vegan | Am I vegan?
I like still water | I like water
I love Ana | I like Ana's
Ana is a teacher | Ana is my teacher
My code is 007 | My code is 7
I like 🐱 | I like 🐶
Don't call me | Call me
猫が好きです | 犬が好きです
肉を食べます | 肉を食べません
東京に住んでいます | 東京に住んでいました
妹は東京に住んでいます | 東京に住んでいます
मुझे दिल पसंद है | मुझे दाल पसंद है
I love Ana | Ana loves me
I'm visiting Paris | I visit Paris
I work for Ana | Ana works for me
I can swim | I swim
I have a son | I had a son
I like cats | I like Cat
My son is 5 | My son is 5 months old
I'm not really vegan | I'm vegan
I only eat fish | I eat fish
I fly to Rome | I fly from Rome
I wake at 6:30 | I wake at 6.30 pm
I'm a user researcher | I'm a researcher
I like The Who | I like who I am
Room 1-2 | Room 12
I like tea | I liked tea
We live in Oslo | They live in Oslo
Answer in French | Answer me in German
犬を飼っています | 犬を飼っていません
兄が好き | 兄は好き
英語を話します | 英語を話せます
I have a cat | I have cats
I like Ana | Ana likes me
I am in debt | I was in debt
I should run | I run
I run 5k | I run 5
I'm 5'11 | I'm 5'1
My son likes tea | My sons like tea
I hate that I smoke | I don't smoke
I'm allergic to nuts | My son is allergic to nuts
Use tabs, not spaces | Use spaces, not tabs
I no longer smoke | I smoke
I will never go again | I will never go
犬が好き | 犬が好きだった
I work in marketing | I worked in marketing
I need 2 rooms | I need two more rooms
My wife is Mara | My ex-wife is Mara
I like Java | I like JavaScript
I take 5 mg | I take 5 g
I sometimes eat fish | I eat fish
"""


def pairs(table):
    return [line.split(" | ") for line in table.strip().splitlines()]


@pytest.mark.parametrize(("a", "b"), pairs(SAME))
def test_person_filler_and_politeness_make_no_difference(a, b):
    assert repeats(a, b), (gist(a), gist(b))


@pytest.mark.parametrize(("a", "b"), pairs(DIFFERENT))
def test_any_difference_of_substance_counts(a, b):
    assert not repeats(a, b), gist(a)


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_has_a_gist_that_ignores_surrounding_space(text):
    assert gist(text) == gist(f" {text} ")
