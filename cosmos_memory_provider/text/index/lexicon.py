"""Word lists that tell a job, a place or a name from other things said in the same words. All are in folded form."""

import re

from .terms import terms

OCCUPATION = (
    r"\w+(?:ologist|iatrist|ician|therapist)|accountant|actor|actress|administrator|advis[eo]r|agent|analyst"
    r"|architect|assistant|attorney|auditor|baker|banker|barber|barista|bartender|builder|butcher|carpenter|cashier"
    r"|ce?[efot]o|chef|chemist|cleaner|clerk|consultant|coordinator|counsell?or|dentist|designer|dev|developer"
    r"|director|doctor|economist|editor|engineer|executive|farmer|firefighter|florist|hairdresser|illustrator"
    r"|instructor|intern|interpreter|journalist|judge|lawyer|lead|lecturer|librarian|manager|marketer|mechanic"
    r"|midwife|nurse|officer|owner(?= at)|paralegal|paramedic|pharmacist|physicist|pilot|planner|plumber|producer"
    r"|professor|programmer|receptionist|recruiter|reporter|researcher|salesperson|scientist|secretary|soldier"
    r"|solicitor|specialist|supervisor|surgeon|teacher|tester|translator|vet|veterinarian|waiter|waitress|welder"
    r"|worker|(?:bus|taxi|truck|lorry|train|delivery) driver"
)
JA_OCCUPATION = (
    "(?:看護|医|教|講|薬剤|美容|調理|助産|技)師|(?:弁護|会計|税理|保育|建築|消防|介護|栄養|整備|療法)士|公務員|教員"
    "|店員|銀行員|研究[者員]|医者|記者|編集者"
    "|教授|警察官|運転手|翻訳[者家]|農家|営業|エンジニア|デザイナー|プログラマー?|マネージャー|コンサルタント"
    "|ライター|シェフ|サイエンティスト|アナリスト"
)

NOT_A_NAME = re.compile(
    r"\w{3,}(?:ish|ese|ian|ican|ist|ing|ed|ic)|irish|asian|jain|virgo|libra|scorpio|pisces|aries|taurus|gemini|german"
    r"|french|dutch|greek|swiss|czech|thai|welsh|korean|european|kenyan|cuban|chilean|israeli|pakistani|iraqi|saudi"
    r"|filipin[oa]|latin[oa]|arab|muslim|hindu|sikh|mormon|protestant|black|white|deaf|vegan|gay|ok|okay|sorry|fine"
    r"|not|so|very|back|later|tomorrow|tonight|now|anytime|crazy|on|at|if|when|an?|adhd|[ie][ns][tf][jp]|gen|new|here"
    r"|ready|wrong|hard|long|spelt"
)

NOT_A_PLACE = re.compile(
    r"^(?:fear|hope|peace|denial|poverty|town|bed|sin|pain|chaos|comfort|silence|management|marketing|sales|finance"
    r"|hr|support|nights|tears|cash|jeans|pyjamas|pajamas|linux|windows|mac(?:os)?|ubuntu|android|ios|iphone|python"
    r"|rust|go|(?:type|java)script|react|vue|(?:neo)?vim|emacs|vs ?code|excel|outlook|gmail|slack|teams|notion|jira"
    r"|linear|figma|git(?:hub|lab)|aws|azure|gcp|kubernetes|docker|postgres\w*|mysql|firefox|chrome|spotify|utc"
    r"|gmt)\b|\b(?:flat|apartment|house|suburbs|countryside|team|department|plan|tier|floor|room|building|zone|time)\b"
)
JA_NOT_A_PLACE = re.compile(
    "^[一二三四五\\d]+(?:人|階)|アパート|マンション|一軒家|戸建|実家|田舎|都会|郊外|社宅|賃貸|団地|ハウス|ホテル"
    "|新居|部屋|海外|家族|一緒|[寮家]$|^[都市県]内$"
)

COUNTRY = re.compile(
    "afghanistan|africa|algeria|america|argentina|asia|australia|austria|bangladesh|belgium|brazil|britain|bulgaria"
    "|canada|chile|china|colombia|croatia|czechia|czech republic|denmark|egypt|england|estonia|ethiopia|europe|finland"
    "|france|germany|ghana|greece|hungary|iceland|india|indonesia|iran|iraq|ireland|israel|italy|japan|kenya|latvia"
    "|(?:south )?korea|lithuania|malaysia|mexico|morocco|nepal|netherlands|new zealand|nigeria|norway|pakistan|peru"
    "|philippines|poland|portugal|romania|russia|saudi arabia|scotland|serbia|slovakia|slovenia|south africa|spain"
    "|sri lanka|sweden|switzerland|taiwan|thailand|turkey|uae|uk|ukraine|united (?:kingdom|states)|usa?|vietnam|wales"
    "|alabama|alaska|arizona|california|colorado|florida|georgia|hawaii|illinois|massachusetts|michigan|minnesota"
    "|nevada"
    "|(?:north|south) carolina|ohio|oregon|pennsylvania|tennessee|texas|utah|virginia|wisconsin|ontario|bavaria"
    "|日本|アメリカ|米国|イギリス|英国|ドイツ|フランス|中国|韓国|台湾|カナダ|オーストラリア|タイ|インド|関[東西]"
    "|九州|四国|東北|北海道"
)

SMALL_TALK = frozenset(
    terms(
        """hi hello hey bye goodbye good morning evening night thanks thank please ok okay yes yeah yep sure great nice
        cool fine perfect awesome lovely sorry right well much lot really see got get sounds makes sense help helpful
        appreciate understand understood know think guess agree mean idea wonder glad happy ready done back here now
        today later go going try look looks problem worries question welcome oh ah wow hmm one like love let check
        confused curious kidding joking bad mistake fault apologies pleasure point way thing will need
        こんにちは こんばんは おはようございます ありがとうございます どうも はい いいえ なるほど
        了解です 了解しました 承知しました 分かりました わかりました よろしくお願いします お願いいたします
        大丈夫です 元気です 助かりました 助かります すみません お疲れ様です そう思います 質問があります 本当に"""
    )
)
"""The terms of greetings, thanks and other words that only keep a conversation going."""

SUBJECTS = {
    subject: frozenset(terms(words))
    for subject, words in {
        "food": "food diet dietary eat meal meat fish vegan vegetarian pescatarian gluten dairy allergy allergic "
        "intolerant cook drink tea coffee wine beer cuisine 食事 料理 食 飲 肉 魚 アレルギー ベジタリアン",
        "health": "health medical allergy allergic intolerant diabetes diabetic asthma medication diagnosed injury "
        "sprained pregnant doctor smoke 健康 病気 薬 持病 アレルギー",
        "pets": "pet dog cat puppy kitten rabbit parrot hamster ペット 犬 猫 飼",
        "family": "family wife husband partner married divorced single girlfriend boyfriend son daughter child "
        "children sister brother mother father parents 家族 妻 夫 娘 息子 結婚",
        "work": "work job career employer company manager colleague retired unemployed student 仕事 会社 働 勤",
        "pastimes": "hobby play music jazz guitar piano sport football tennis swim hiking chess 趣味 音楽",
        "transport": "car drive bike cycle commute bus 車 通勤",
        "answers": "answer reply response bullet emoji tone concise detailed 回答 敬語",
    }.items()
}
"""Terms that mark a few everyday subjects. A text may have several subjects, and most have none."""
