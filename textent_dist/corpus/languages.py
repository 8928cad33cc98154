"""Snowball's stemmers, and the choice of one for a corpus."""

from collections.abc import Callable, Sequence

NO_LANGUAGE, AUTOMATIC = "none", "auto"
VIETNAMESE = "vietnamese"
"""It has no inflections and so no stemmer, and its accents tell words apart."""

# Some of each language's commonest words, as the tokenizer spells them.
_IN_LATIN_SCRIPT = {
    "english": "the of and to is in that for with it this are was",
    "basque": "eta da ez du bat ere zen dira izan edo baina zuen",
    "catalan": "de la i el que en els les amb per és del una",
    "czech": "se na je že v z pro jako ve nebo jsou byl který",
    "danish": "og at det er til af på som med ikke blev fra efter",
    "dutch": "de het een van en dat op voor met zijn niet wordt",
    "esperanto": "la kaj de estas en al ke por kun kiu estis ĉi",
    "estonian": "ja on ei et ka kui oli ning või mis aastal see",
    "finnish": "ja on ei että oli myös tai joka ovat kun sekä hän",
    "french": "de la le et les des est un une du dans pour que en",
    "german": "der die und das ist von mit den ein eine nicht zu in",
    "hungarian": "az és hogy nem egy meg volt vagy csak mint már",
    "indonesian": "yang dan di dengan untuk dari ini dalam pada tidak adalah",
    "irish": "agus na ar sa tá bhí ag leis atá ní ach",
    "italian": "di il la che è per un della con non del una sono",
    "lithuanian": "ir yra kad į su iš buvo kaip tai bet arba",
    "norwegian": "og å det er til av på som med ikke ble fra etter",
    "polish": "w się na nie z jest że oraz przez od dla jak",
    "portuguese": "de que da em um para é com não uma os dos",
    "romanian": "de și în la cu este pe din care nu să pentru",
    "serbian": "je u se na su za od koji kao ili је у се су",
    "sesotho": "ho ka ya ba hore tsa bakeng kapa tse ena",
    "spanish": "de la el que y en los del las por una es para",
    "swedish": "och att det är som på av för med till inte ett",
    "turkish": "ve bir bu için ile olarak olan daha çok gibi sonra",
    VIETNAMESE: "và của là các có được một những không với này người để",
}
_IN_OTHER_SCRIPTS = {
    "arabic": "في من على إلى أن التي الذي عن مع هذا",
    "armenian": "և է են որ էր այս համար հետ",
    "greek": "και το να του η τησ την με για είναι",
    "hindi": "के है में की और से का को हैं",
    "nepali": "र छ पनि हो छन् भएको गर्न लागि यो",
    "persian": "در به از که را این است با برای",
    "russian": "и в не на что с по как это для из",
    "tamil": "ஒரு மற்றும் இந்த இது என்று ஆகும் அல்லது",
    "yiddish": "און די דער איז פון אין מיט ניט",
}
LANGUAGES = sorted(_IN_LATIN_SCRIPT | _IN_OTHER_SCRIPTS)
_LEAST_SHARE = 0.02
"""Of all words. The listed ones make up 5 to 25% of prose in their language."""


def choose_language(count: Callable[[str], int], total: int) -> str:
    """The language whose commonest words the corpus has most often; English if there is none.

    `count` gives a word's occurrences, and `total` is that of all words.
    """

    def commonest(languages: dict[str, str]) -> tuple[int, str]:
        return max((sum(map(count, words.split())), language) for language, words in languages.items())

    (latin_count, latin), (other_count, other) = commonest(_IN_LATIN_SCRIPT), commonest(_IN_OTHER_SCRIPTS)
    # The English words of a corpus in another script are stemmed anyway, so a tenth of that script is enough.
    if other_count > (latin_count / 10 if latin == "english" else latin_count):
        return other
    return latin if latin_count > _LEAST_SHARE * total else "english"


def stem_words(words: Sequence[str], language: str) -> list[str]:
    """A language that is not written in Latin letters leaves the words in those to the English stemmer."""
    if language == NO_LANGUAGE:
        return list(words)
    from Stemmer import Stemmer  # a node that only trains need not have it

    # Threads cannot share a stemmer, and its cache is slower than stemming.
    stems = Stemmer(language, 0).stemWords(words)
    if language in _IN_OTHER_SCRIPTS:
        english = Stemmer("english", 0).stemWord
        stems = [english(word) if word.isascii() else stem for word, stem in zip(words, stems, strict=True)]
    return [stem or word for word, stem in zip(words, stems, strict=True)]
