import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kaldiwrap.text.normalize import fold, normalize, normalize_tokens
from kaldiwrap.text.tokens import Word

LANGUAGES = ["en", "es", "fr", "de", "it", "fi", "sv"]

VERBALIZATIONS = {
    "en": """
        Hello, World! | hello world
        THE PART I PLAYED AT NO COST | the part i played at no cost
        the party’s 'well-known' dogs' | the party's well known dogs
        a [beep] b (long (very) pause) c <noise> d {laugh} <UNK>, | a b c d <unk>
        press * or # then 0 | press star or pound then zero
        dial *67 or #31# | dial star sixty seven or pound thirty one pound
        a *very* **bold** AT&T C++ | a very bold at and t c plus plus
        #1 is No. 5 | number one is number five
        He said no. | he said no
        21 or 1,234 | twenty one or one thousand two hundred and thirty four
        1,2,3 | one two three
        28.8 or .5 or -3.14 | twenty eight point eight or point five or minus three point one four
        1st 22nd 3RD | first twenty second third
        in 1066, 1905 | in ten sixty six nineteen oh five
        1984 and 2024 | nineteen eighty four and twenty twenty four
        the 1990s and '80s | the nineteen nineties and eighties
        1914-18 | nineteen fourteen to eighteen
        5-10 km | five to ten kilometers
        Jan. 5, 1999 | january fifth nineteen ninety nine
        5 March | fifth of march
        2021-03-04 | march fourth twenty twenty one
        3/4/2021 or 25/12/2021 | march fourth twenty twenty one or december twenty fifth twenty twenty one
        3:00, 3:05 or 14:30 | three o'clock three oh five or fourteen thirty
        5pm, 7:00 A.M. or 9.15 am | five p m seven a m or nine fifteen a m
        I am 5 | i am five
        $1, $5.50 or $0.01 | one dollar five dollars and fifty cents or one cent
        $2.5 million or £3m | two point five million dollars or three million pounds
        50% of 1 kg, 5m, 1.5 m | fifty percent of one kilogram five meters one point five meters
        2½ or 1 1/2 or 3/4 | two and a half or one and a half or three quarters
        (555) 123-4567 | five five five one two three four five six seven
        +44 20 7946 0958 | plus four four two zero seven nine four six zero nine five eight
        555-0199 | five five five zero one nine nine
        007, extension 1234, dial 500 | zero zero seven extension one two three four dial five hundred
        PIN is 123, a call costs 250 | pin is one two three a call costs two hundred and fifty
        1000000 | one million
        3D H.323 MP3 COVID-19 | three d h three twenty three mp three covid nineteen
        version 1.2.3 | version one point two point three
        Mr. and Mrs Smith, e.g. Dr. Who etc. | mister and missus smith for example doctor who et cetera
        St. John of Main St. | saint john of main street
        12 Elm Dr. Boston | twelve elm drive boston
        Gen. Lee of the U.S.A. | general lee of the u s a
        Henry VIII, Chapter IV, World War I | henry the eighth chapter four world war one
        www.asterisk.org. | w w w dot asterisk dot org
        <jo_b2@mail.es>, | jo underscore b two at mail dot es
        https://a.io/x | h t t p s colon slash slash a dot io slash x
        me@home | me at home
        ﬁne co\u00adop | fine coop
    """,
    "es": """
        ¿Qué tal, Sr. Pérez? | qué tal señor pérez
        21.000 y 3,14 y 28.8 | veintiún mil y tres coma catorce y veintiocho punto ocho
        1.º 2ª 3er 13º 40º | primero segunda tercer decimotercero cuadragésimo
        1 €, 21 € y 5,50 € | un euro veintiún euros y cinco euros con cincuenta céntimos
        2 millones de casas, 1.000.000 € | dos millones de casas un millón de euros
        200,000 y 1,234,000 | doscientos mil y un millón doscientos treinta y cuatro mil
        1,234.5 | mil doscientos treinta y cuatro punto cinco
        el 21% | el veintiuno por ciento
        12/10/1492 | doce de octubre de mil cuatrocientos noventa y dos
        a la 1:30 p.m. | a la una y treinta p m
        Felipe II, Alfonso XIII, siglo XIX | felipe segundo alfonso trece siglo diecinueve
        D. Juan en EE. UU. | don juan en estados unidos
    """,
    "fr": """
        L’appel d'aujourd’hui, est-ce ? | l'appel d'aujourd'hui est ce
        M. Dupont, M. le curé et Mme Roy, à 9 A.M. | monsieur dupont monsieur le curé et madame roy à neuf a m
        71 et 1 000 000 et 3,5 % | soixante et onze et un million et trois virgule cinq pour cent
        1er 1re 2e 80e XIXe | premier première deuxième quatre vingtième dix neuvième
        Le Ver, Ce vin, Les Vies | le ver ce vin les vies
        14h30, 1 h 05, 21:00, 8h | quatorze heures trente une heure cinq vingt et une heures huit heures
        5,50 € ou 2 millions € | cinq euros cinquante ou deux millions d'euros
        01/05/2020 | premier mai deux mille vingt
        01 23 45 67 89 | zéro un vingt trois quarante cinq soixante sept quatre vingt neuf
        sur 5.Pour le n° 3, * ou # | sur cinq pour le numéro trois étoile ou dièse
        21 h | vingt et une heures
        Louis XIV | louis quatorze
    """,
    "de": """
        Die Straße, z. B. Nr. 7 usw. | die straße zum beispiel nummer sieben und so weiter
        am 3. Mai 1984 | am dritten mai neunzehnhundertvierundachtzig
        3.10.1990 | dritter oktober neunzehnhundertneunzig
        der 2. Versuch | der zweite versuch
        Es waren 2. Dann | es waren zwei dann
        14.30 Uhr, 1:00 | vierzehn uhr dreißig ein uhr
        1 € und 1.000,50 € | ein euro und eintausend euro fünfzig
        3 Mio. € | drei millionen euro
    """,
    "it": """
        Il dott. Rossi, l'8 marzo | il dottor rossi l'otto marzo
        1º 2ª 123 | primo seconda centoventitré
        alle 9.30, 2,50 € | alle nove e trenta due euro e cinquanta centesimi
        1/5/2020 | primo maggio duemilaventi
    """,
    "fi": """
        esim. 21 km | esimerkiksi kaksikymmentäyksi kilometriä
        6.12.1917 | kuudes joulukuuta tuhatyhdeksänsataaseitsemäntoista
        3. kerros klo 9.05 | kolmas kerros kello yhdeksän nolla viisi
        1 € ja 2,5 % | yksi euro ja kaksi pilkku viisi prosenttia
    """,
    "sv": """
        t.ex. 1 000 kr | till exempel ettusen kronor
        den 20 maj 1984 | den tjugonde maj nittonhundraåttiofyra
        1:a och 3:e, 45 | första och tredje fyrtiofem
        kl. 14.05, 1 kr | klockan fjorton noll fem en krona
    """,
    "hi": "नमस्ते, दुनिया। | नमस्ते दुनिया",
    "fa": "می\u200cروم! | می\u200cروم",
    "tr": "İstanbul'da | istanbul'da",
    "und": "Mr. ΟΔΟΣ, 42 & 3D [x] Привет-мир | mr οδος 42 3 d привет мир",
}
CASES = [
    (language, *map(str.strip, line.split("|")))
    for language, lines in VERBALIZATIONS.items()
    for line in lines.strip().split("\n")
]
FRAGMENTS = [*"0123456789 .,:-/'’()[]<>@$€%#*+_hIVXé½²٣\u0301\u00a0\u200d\u00ad", " ", "000", "19"]
FRAGMENTS += ["<unk>", "st", "Mr", "No.", "@es", "www.", ".org", "May", "km", "pm", "Henry ", "z. B.", "million"]
texts = st.one_of(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join), st.text(max_size=20))


def verbalize_text(text, language="en"):
    return " ".join(word.spelling for word in normalize(text, language))


@pytest.mark.parametrize(("language", "written", "expected"), CASES)
def test_verbalization(language, written, expected):
    assert verbalize_text(written, language) == expected
    assert verbalize_text(expected, language) == expected
    assert verbalize_text(unicodedata.normalize("NFD", written).replace(" ", "\u00a0 "), language) == expected


def test_a_tagged_word_keeps_its_language():
    assert normalize("Say Hola@es, 2@FR!", "en") == [Word("say", "en"), Word("hola", "es"), Word("deux", "fr")]


def test_words_are_aligned_with_tokens():
    tokens = normalize_tokens("Pay $21 [a remark] for 25 km/h — Jan. 5", "en")
    assert [(written, " ".join(word.spelling for word in words)) for written, words in tokens] == [
        ("Pay", "pay"),
        ("$21", "twenty one dollars"),
        ("[a", ""),
        ("remark]", ""),
        ("for", "for"),
        ("25", "twenty five"),
        ("km/h", "kilometers per hour"),
        ("—", ""),
        ("Jan.", "january"),
        ("5", "fifth"),
    ]


@settings(max_examples=600)
@given(texts, st.sampled_from([*LANGUAGES, "und"]))
def test_any_text_gives_clean_words_that_normalise_to_themselves(text, language):
    words = normalize(text, language)
    assert [written for written, _ in normalize_tokens(text, language)] == text.split()
    assert normalize(" ".join(word.token for word in words), language) == words
    for word in words:
        assert word.spelling == fold(word.spelling)
        assert not set(word.spelling) & set("_@ .")
        assert language == "und" or not any(map(str.isdecimal, word.spelling))


def test_very_long_number_is_spelled_digit_by_digit():
    assert verbalize_text("7" * 5000) == " ".join(["seven"] * 5000)


def test_fold_changes_only_case_apostrophes_and_composition():
    assert fold("L’E\u0301TÉ-2.") == "l'été-2."


def test_num2words_is_imported_only_for_digits():
    program = "import sys; from kaldiwrap.text.normalize import normalize; normalize('Hi, Mr. X', 'en'); "
    subprocess.run([sys.executable, "-c", program + "assert 'num2words' not in sys.modules"], check=True)
