"""The word lists behind grounding and traces. Each holds keys, as `words.read` gives them."""

from .terms import stem

# The first word of each line stands for the rest.
_ALIKE = """
like love enjoy adore fond fan prefer favourite favorite 好 大好 好物
live reside resident based home 住 在住 暮 自宅
work job employed employer employee occupation profession 働 勤 勤務 仕事 勤務先 職場 職業
name called 名前
child children kid 子供 子
mother mum mom mommy mummy 母 母親
father dad daddy 父 父親
dog puppy 犬
cat kitten 猫
allergy allergic アレルギー
debt owe loan repay borrowed 借金 ローン 借
salary earn income wage 年収 給料
eat ate eaten 食
phone mobile telephone 電話
colour color
answer reply response 回答 返事 返答
short brief concise
teach teacher taught
pregnant pregnancy
diabetes diabetic
"""
SYNONYMS = {stem(word): stem(line.split()[0]) for line in _ALIKE.splitlines() for word in line.split()}


def key(word: str) -> str:
    """What a folded word is compared by: its stem, or that of the word that stands for it."""
    return SYNONYMS.get(root := stem(word), root)


def keys(words: str) -> frozenset[str]:
    return frozenset(map(key, words.split()))


PEOPLE = keys(
    """sister brother sibling mother father parent son daughter child baby toddler wife husband spouse partner
    girlfriend boyfriend fiance fiancee ex friend colleague coworker boss manager neighbour neighbor roommate flatmate
    aunt uncle cousin niece nephew grandmother grandfather grandma grandpa grandparent grandson granddaughter family
    relative client landlord dog cat pet 妹 姉 兄 弟 兄弟 両親 息子 娘 妻 夫 嫁 旦那 主人 彼 彼女 彼氏 友人 友達 同僚
    上司 祖母 祖父 孫 叔母 叔父 家族 ペット"""
)

# Words that a statement can gain or lose and stay the same.
FILLER = keys(
    """actually really currently now still always usually often quite pretty well anyway honestly please much lot
    bit get got one thing way said say mention tell told know remember note noted recently today these day every
    since given through though although yes yeah ok okay oh hi hello thanks thank may might must shall per
    around approximately
    euro dollar pound yen usd eur gbp year old number total 円 歳 才 人 匹 今 現在 最近 実 番号"""
)

# How a person relates to a thing. They tell two statements apart, but identify none.
GENERIC = FILLER | keys(
    """like live work name want need use go went make made take took give keep think feel try look see find help
    come move start good great nice new time people person more most other own ask put let plan something anything
    suffer 思 行 使 見 言 持 欲"""
)

RELATIONS = keys("like live work name want need")
MONTHS = keys("january february march april may june july august september october november december")

# Everyday words: one of them alone does not point to a particular memory.
COMMON = (
    GENERIC
    | PEOPLE
    | MONTHS
    | keys(
        """account address afternoon age answer apartment app area bad bag bank bed best better big bike birthday black
    blue book box bread break breakfast bring brown budget build bus business buy bought call car card care case centre
    center change check choose city class clean clinic close club code coffee cold college colour company computer cook
    cost country course current daily data date detail diet different dinner dish doctor door drink drive early east
    easy eat email end evening event example exercise fast field file film finish first flat flight floor follow food
    format free friday full fun game garden goal green group gym half hand happy hard head health high hobby holiday
    hospital hot hotel hour house idea important include information interest issue item kind kitchen language large
    last late learn leave left level life light line list little local location long low lunch main meal mean meet
    meeting message milk minute monday money month morning movie music near next night north office open option order
    page paper park part party pay phone pick place play point possible price problem project question quick read
    ready reason recipe red report restaurant right road room run saturday school second send service set shop short
    show side simple size sleep small south speak spend sport stay step stop store story street student study style
    sunday sure system table talk task tea team test text thursday ticket tomorrow top town train travel trip tuesday
    turn type university visit wait walk watch water weather wednesday week weekend west white word world write
    yesterday hometown nationality birthplace surname nickname height weight role title career vehicle timezone
    allergy commute rent mortgage salary blood gender religion pronoun degree major deadline anniversary laptop editor
    medication medicine partner schedule routine tone residence origin breed shoe answer user everything nothing
    毎日 毎朝 毎週 今日 明日 昨日 来週 先週 朝 夜 週末 時間 会社 学校 大学 病院 銀行 料理 食事 飲 買 家 車 本 水 店
    旅行 趣味 予定 場所 住所 出身 年 月 日 時 飼 話 必要 情報 コーヒー メール レストラン レシピ ホテル チーム
    プロジェクト スポーツ ゲーム クリニック"""
    )
)

# Katakana that an honest paraphrase may bring in; any other is taken for a name.
LOANWORDS = COMMON | keys(
    """ベジタリアン ヴィーガン ビーガン エンジニア プログラマー デザイナー マネージャー ソフトウェア アルコール
    カフェイン グルテン フリー シーフード ナッツ パートナー ランニング ジョギング トレーニング ダイエット スタイル
    サイズ リモート リモートワーク テレワーク マンション アパート ファン シンプル カジュアル フォーマル ネタバレ
    プログラミング アシスタント スケジュール ミーティング ストレス タバコ キロ メートル センチ ユーロ ドル
    ジム"""
)

VERBS = keys(
    """like live work want need use go make take keep think feel own hate dislike avoid eat drink play speak drive run
    study teach owe move cook read write ride wear walk swim travel visit manage attend suffer plan stay sleep smoke
    prefer know go went got became bought left met join start die marry turn buy learn watch listen pay come"""
)

# A paraphrase may trade a word on the left for one on the right, or the reverse, though they differ in meaning.
KINDRED = [
    (keys(left), keys(right))
    for left, right in {
        "vegetarian pescatarian ベジタリアン 菜食": "meat 肉",
        "vegan ヴィーガン ビーガン": "animal plant 動物性",
        "teetotal sober drink 飲": "alcohol 酒 アルコール",
        "married 既婚 結婚": "wife husband spouse 妻 夫",
        "child parent": "son daughter baby 息子 娘",
        "pet ペット": "dog cat",
        "lactose": "dairy milk",
        "gluten": "coeliac celiac wheat",
    }.items()
]
