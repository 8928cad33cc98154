import json
import pickle
import random
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.linking.wiki import ELEMENT, PLANET, SCIENCE, found, linker_of, page, write
from textent_dist import TextEnt, UserError
from textent_dist.arrays import tally
from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.linking import Linker, build_linker, link_adder, statistics
from textent_dist.runtime.parallel import Workers

NAMES = ["Bär", "Bar", "Zürich", "C++", "C#", "AT&T", "AC/DC", "US Navy", "St. Louis", "E-mail", "New York", "York"]
NAMES += ["Москва", "Αθήνα", "भारत", "東京", "東京都", "猫", "กรุงเทพ", "서울", "القاهرة", "İstanbul", "1984"]
NAMES += ["الإسكندرية", "Łódź", "Işık", "O'Brien", "Hawaiʻi"]


@pytest.fixture(scope="module")
def science():
    return linker_of(SCIENCE)


@pytest.fixture(scope="module")
def names():
    return linker_of([page(name, "Text.") for name in NAMES])


def test_context_decides_and_every_occurrence_is_annotated(science):
    assert found(science, "Mercury, Zinc, Cadmium, Mercury")[::3] == [("Mercury", ELEMENT)] * 2
    assert found(science, "Mercury is near Venus.") == [("Mercury", PLANET), ("Venus", "Venus")]
    long = "Mercury Venus Mars Sun. " * 10 + "Mercury Zinc Cadmium Copernicium. " * 10
    senses = [title for mention, title in found(science, long) if mention == "Mercury"]
    assert (senses[:9], senses[-8:], len(senses)) == ([PLANET] * 9, [ELEMENT] * 8, 20)


def test_entities_keep_their_id_url_and_aliases(science):
    planet, sun, element = science.annotate("Mercury and Sol, not quicksilver")
    assert (planet.id, planet.url) == ("11", "https://wiki.test/Mercury")
    assert (sun.title, sun.aliases, element.title, element.aliases) == ("Sun", ("Sol",), ELEMENT, ("quicksilver",))
    assert science.entities(["Copernicium, Zinc, Zinc", ""]) == [["Copernicium", "Zinc", "Zinc"], []]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Der Bär in der Bar", {"Bär": "Bär", "Bar": "Bar"}),
        ("der bär in zurich, not Bår", {"bär": "Bär", "zurich": "Zürich"}),
        ("😀 C++, C# and C at AT&T's AC/DC show", {"C++": "C++", "C#": "C#", "AT&T": "AT&T", "AC/DC": "AC/DC"}),
        ("The U.S. Navy in St. Louis", {"U.S. Navy": "US Navy", "St. Louis": "St. Louis"}),
        ("an email or e-mail of 1984", {"email": "E-mail", "e-mail": "E-mail"}),
        ("It is new. York is not New\r\nYork", {"York": "York", "New\r\nYork": "New York"}),
        ("New\n\nYork, Yorkshire", {"York": "York"}),
        ("Ｙｏｒｋ, Zü\xadrich", {"Ｙｏｒｋ": "York", "Zü\xadrich": "Zürich"}),
        ("Это Москва́ и ΑΘΗΝΑ, ISTANBUL", {"Москва́": "Москва", "ΑΘΗΝΑ": "Αθήνα", "ISTANBUL": "İstanbul"}),
        ("भारत एक देश है, भारती नहीं", {"भारत": "भारत"}),
        ("東京都の猫と東京の犬", {"東京都": "東京都", "猫": "猫", "東京": "東京"}),
        ("ฉันอยู่ที่กรุงเทพวันนี้", {"กรุงเทพ": "กรุงเทพ"}),
        ("서울은 크다, 무서울까", {"서울": "서울"}),
        ("في الاسكندرية", {"الاسكندرية": "الإسكندرية"}),
        ("to Lodz, and IŞIK", {"Lodz": "Łódź", "IŞIK": "Işık"}),
        ("with OʼBrien in Hawai'i", {"OʼBrien": "O'Brien", "Hawai'i": "Hawaiʻi"}),
        ("في القَاهِرَة", {"القَاهِرَة": "القاهرة"}),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_spellings_and_scripts(names, text, expected, form):
    spelled = [(unicodedata.normalize(form, mention), title) for mention, title in expected.items()]
    assert found(names, unicodedata.normalize(form, text)) == spelled


def test_any_string_gives_ordered_spans_within_it(names):
    rng = random.Random(0)
    pieces = [*NAMES, *" .+#-\n\0aÜ", "\u0301", "\u200d", "\ud800", "😀", "\u1112", "\u1161", "\u0338=", "ﬃ", "𝐀"]
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        edges = [0, *(edge for annotation in names.annotate(text, 0) for edge in annotation[:2]), len(text)]
        assert edges == sorted(edges)


def test_capitals_tell_senses_apart_unless_the_text_has_none():
    linker = linker_of([page(f"P{n}", "[[Turkey]], [[Turkey]] and a [[Turkey (bird)|turkey]].") for n in range(9)])
    assert found(linker, "A turkey in Turkey") == [("turkey", "Turkey (bird)"), ("Turkey", "Turkey")]
    assert found(linker, "exports to turkey") == [("turkey", "Turkey")]


def test_of_titles_with_the_same_words_the_one_spelled_so_wins():
    titles = ["Ré-Union 東𝐀", "Ré union 東𝐀", "Ré union 東𝐀 (2)"]
    linker = linker_of([page(title, "Text.") for title in titles])
    assert linker.entities(["ré-Union 東𝐀", "Ré union 東𝐀"]) == [titles[:1], titles[1:2]]


def test_well_known_names_survive_sparse_links():
    rng = random.Random(0)

    def link(name):
        return f"[[{name[0].upper()}{name[1:]}|{name}]]" if rng.random() < 0.02 else name

    def text():
        return (
            f"It is time. Our {link('billing service')} in {link('London')} takes time, as it does in {link('東京')}."
        )

    documents = [page(f"Note {n}", text()) for n in range(200)]
    documents += [page(title, "A page.") for title in ("London", "Billing service", "Time", "It", "東京")]
    documents += [page("Chargeback", "On chargeback.", aliases=["our"])]
    expected = ["Chargeback", "Billing service", "London", "東京", "Chargeback"]
    linker = linker_of(documents)
    assert [title for _, title in found(linker, text().replace("[[", "") + " No chargeback.")] == expected


@pytest.mark.slow
def test_wikispeedia_without_nine_links_in_ten(shared_data):
    rng = random.Random(0)
    documents = [
        replace(document, text=document.text[:3000], lead_end=None)
        for document in read_documents([shared_data / "wikispeedia" / "docs.jsonl.xz"])
    ]
    for document in documents:
        document.links = [link for link in document.links if link.end <= 3000 and rng.random() < 0.1]
    text = "At the time, the United States, France and London studied photosynthesis in World War II."
    expected = ["United States", "France", "London", "Photosynthesis", "World War II"]
    assert [title for _, title in found(linker_of(documents), text)] == expected


def test_aliases_and_ignore_lists(tmp_path):
    aliases = tmp_path / "aliases.csv"
    aliases.write_text("Alias;Title\nthe text;Sol\nMercury;Hermes\nZ;Zinc\n")
    linker = linker_of(SCIENCE, aliases=aliases, ignore=["VENUS"])
    assert found(linker, "See the text on Venus, Z") == [("the text", "Sun"), ("Z", "Zinc")]
    assert found(linker, "Mercury") == [("Mercury", "Hermes")]
    assert found(Linker(linker.index, ignore=["mars", "unknown"]), "Venus, Mars, Sun") == [("Sun", "Sun")]
    aliases.write_text("Red planet\tMars\nMorning star\tVenis\n")
    with pytest.raises(UserError, match=r"aliases\.csv, line 2: the corpus has no entity 'Venis'"):
        linker_of(SCIENCE, aliases=aliases)


def test_given_spans_and_candidates(science, names):
    text = "Zinc, Cadmium, nothing, Mercury"
    answers = science.link_spans(text, [(24, 31), (15, 22), (0, 4), (3, 3)])
    assert [answer and answer.title for answer in answers] == [ELEMENT, None, "Zinc", None]
    assert names.link_spans("in 1984", [(3, 7)])[0].title == "1984"
    assert science.link_spans(text, []) == science.candidates("nothing") == science.candidates("") == []
    with pytest.raises(UserError, match="span 24-32"):
        science.link_spans(text, [(24, 32)])

    alone, metals = science.candidates("Mercury"), science.candidates("Mercury", "Zinc and Cadmium", k=2)
    assert [c.title for c in alone] == [PLANET, ELEMENT, "Hermes"]
    assert sum(c.prior for c in alone) == pytest.approx(1) == sum(c.score for c in alone)
    assert [(c.title, c.prior) for c in metals] == [(ELEMENT, alone[1].prior), (PLANET, alone[0].prior)]
    assert metals[0].score > metals[1].score


@pytest.mark.parametrize("has_page", [True, False])
def test_a_model_weighs_the_words_around_a_mention(science, has_page):
    vocabulary = Vocabulary.from_lists(
        ["toxic", "orbit"], [ELEMENT, PLANET], [ELEMENT, PLANET] if has_page else ["Sun"]
    )
    vectors = np.eye(2, dtype=np.float32)
    tables = {"inputs": np.vstack([vectors, vectors * (not has_page)]), "id_weights": np.ones(4, np.float32)}
    tables |= {"targets": vectors[: len(vocabulary.targets)], "projection": np.hstack([vectors, vectors])}
    model = TextEnt(vocabulary, tables, {"model": {"variant": "full"}, "corpus": {"max_words": 9, "max_entities": 9}})
    assert found(science, "toxic Mercury") == [("Mercury", PLANET)]
    linker = Linker(science.index, model=model)
    assert [found(linker, text) for text in ("toxic Mercury", "Zinc", "")] == [
        [("Mercury", ELEMENT)],
        [("Zinc",) * 2],
        [],
    ]


def test_threads_and_copies_agree(science):
    texts = [f"Mercury, {other}" * 20 for other in ("Zinc ", "Venus ", "Cadmium ", "Mars ")] * 20
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(science.annotate, texts)) == list(map(pickle.loads(pickle.dumps(science)).annotate, texts))


def test_the_index_does_not_depend_on_how_work_is_cut(tmp_path, monkeypatch):
    corpus = write(tmp_path / "wiki.jsonl", SCIENCE)
    whole = build_linker([corpus], tmp_path / "whole", workers=Workers(1))
    monkeypatch.setattr(statistics, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(tally, "_SMALLEST_MERGE", 2)
    files = [write(tmp_path / f"{number}.jsonl", [document]) for number, document in enumerate(SCIENCE)]
    cut = build_linker(files, tmp_path / "cut", workers=Workers(1))
    assert sorted(map(str, cut.alias_table())) == sorted(map(str, whole.alias_table()))
    assert cut.annotate("Mercury, Zinc and Venus") == whole.annotate("Mercury, Zinc and Venus")
    assert len(pickle.dumps(whole)) < 1000


def test_stored_linkers_are_checked_and_never_lost(tmp_path):
    corpus, out = write(tmp_path / "wiki.jsonl", SCIENCE), tmp_path / "linker"
    build_linker([corpus], out)
    with pytest.raises(UserError, match="already holds a linker"):
        build_linker([corpus], out)
    with pytest.raises(UserError, match="no article"):
        build_linker([write(tmp_path / "empty.jsonl", [])], out, overwrite=True)
    with pytest.raises(UserError, match="would be lost"):
        build_linker([write(out / "wiki.jsonl", SCIENCE)], out, overwrite=True)
    assert found(Linker.load(out), "Venus") == [("Venus", "Venus")]
    (out / "linker.safetensors").write_bytes((out / "linker.safetensors").read_bytes()[:-9])
    with pytest.raises(UserError, match="cut short"):
        Linker.load(out)
    (out / "linker.json").write_text(json.dumps({"format": "textent-linker", "version": 99}))
    with pytest.raises(UserError, match="version 99"):
        Linker.load(out)


@pytest.mark.parametrize("documents", [[page("?")], [page("A b", redirect="A b"), page("Only", "[[A b]] [[Only]]")]])
def test_degenerate_corpora_build(documents):
    assert found(linker_of(documents), "? A b", 0) == []


def test_links_are_added_by_title_around_those_there(tmp_path):
    documents = [page("Kafka", "Kafka feeds [[Spark|the Flink job]], Flink and Spark."), page("Flink"), page("Spark")]
    adder = link_adder([write(tmp_path / "wiki.jsonl", documents)], ReadOptions(), "titles", Workers(1), tmp_path)
    linked = pickle.loads(pickle.dumps(adder))(documents[0])
    assert linked == page("Kafka", "Kafka feeds [[Spark|the Flink job]], [[Flink]] and [[Spark]].")
