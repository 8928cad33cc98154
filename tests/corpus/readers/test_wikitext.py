import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textent_dist.corpus.readers.preprocessor import TOO_DEEP, UNBALANCED
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.readers.wikitext import render

SITE = Site.unknown()


def marked(wikitext):
    """The text, with each link as ⟨anchor→target⟩."""
    text, spans, targets, _, _ = render(wikitext, SITE.hidden)
    for (start, end), target in reversed(list(zip(spans, targets, strict=True))):
        if title := SITE.entity(target):
            text = f"{text[:start]}⟨{text[start:end]}→{title}⟩{text[end:]}"
    return text


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("[[bus]]es and [[a_b#c| the ''x'' ]].", "⟨buses→Bus⟩ and ⟨the x→A b⟩ ."),
        ("[[bus]]<nowiki/>es [[東京]]都 [[мир]]ов", "⟨bus→Bus⟩es ⟨東京→東京⟩都 ⟨миров→Мир⟩"),
        ("😀 &amp;&nbsp;&#x1F600;&#65;&bogus; [[AT&amp;T]]", "😀 & 😀A&bogus; ⟨AT&T→AT&T⟩"),
        ("[[File:a.png|thumb|A [[cat]] at [http://x.org home]]] [[dog]]", "⟨dog→Dog⟩"),
        ("[[Bild:a|x]][[Uncommon:a.JPG|x]][[category:B|c]][[de:Hund]][[zh-min-nan:Káu]]x", "x"),
        ("[[:Category:B|b]] [[wikt:c|c]] [[:de:D|d]] [[Help:E|e]] [[#F|f]]", "b c d e f"),
        ("[[Star Wars: Episode IV]] [[CSI: NY|x]]", "⟨Star Wars: Episode IV→Star Wars: Episode IV⟩ ⟨x→CSI: NY⟩"),
        ("a{{b|{{c|[[d]]}}|{{{1}}}}}e [[f]]", "a e ⟨f→F⟩"),
        ("a\n{| class=x\n| [[b]]\n{|\n| c\n|}\nstray\n|}\n[[d]]", "a\n\n⟨d→D⟩"),
        ("a\n{{table start}}\n|-\n! h\n| [[b]]\n{{end}}\nc", "a\n\nc"),
        ("a<table><tr><td>[[b]]<table>c</table>d</td></tr></table> e", "a e"),
        ('a<ref name="x/y">[[b]] {{</ref><ref name=x /> [[c]]<REF>d</REF >.', "a ⟨c→C⟩."),
        ("<nowiki>[[a]] {{b}} ''c''</nowiki> [[d]]", "[[a]] {{b}} ''c'' ⟨d→D⟩"),
        ("a <math>x^{{2}</math><!-- [[b]] }} --> [[c<!-- d -->]]", "a ⟨c→C⟩"),
        ("<gallery>\nFile:a.png|[[b]]\n</gallery>c<br/>d <span style='e'>f</span> 1<2 List<T>", "c d f 1<2 List<T>"),
        ("__NOTOC__'''''a''''' [https://x.org/y b] [https://x.org] [c] __init__", "a b [c] __init__"),
        ("* a\n#: [[b]]\n----\n=== [[c]] ===\nx = y", "a\n⟨b→B⟩\n\n⟨c→C⟩\nx = y"),
        ("[[a [[b]] }} ]] [[c|d\n\n[[e]] {{f [[g]]", "a ⟨b→B⟩ d\n\n⟨e→E⟩ f ⟨g→G⟩"),
        ("a <ref>never closed [[b]] <!-- c", "a never closed ⟨b→B⟩"),
    ],
)
def test_markup_neither_leaks_nor_shifts_a_link(wikitext, expected):
    assert marked(wikitext) == expected


def test_the_introduction_ends_at_the_first_heading():
    page = render("{{box|\n== not this ==\n}}One.\n\nTwo.\n== Three ==\nFour\n== Five ==", SITE.hidden)
    assert page.text[: page.lead_end] == "One.\n\nTwo."


@pytest.mark.parametrize(
    ("piece", "faults"),
    [("{{", TOO_DEEP), ("[[File:a|", TOO_DEEP), ("{|\n", TOO_DEEP), ("<ref>", UNBALANCED), ("[[a", UNBALANCED)]
    + [(piece, 0) for piece in ("<a ", "[http://", "&#", "]]", "</", "__A")],
)
def test_a_large_page_of_bad_markup_is_read_in_one_pass(piece, faults):
    assert render(piece * 300_000, SITE.hidden).faults == faults


PIECES = ["[[", "]]", "{{", "}}", "|", "\n", "{|", "|}", "a", " ", "File:", "<ref>", "</ref>", "<nowiki>", "</nowiki>"]
PIECES += [
    "<!--",
    "-->",
    "''",
    "==",
    "&#",
    "10;",
    "[http://x",
    "]",
    "[",
    "😀",
    ":",
    "<table>",
    "</table>",
    "<",
    "[[b]]",
]


@settings(derandomize=True, deadline=None, max_examples=600, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markup_gives_ordered_links_inside_the_text(wikitext):
    text, spans, targets, lead_end, _ = render(wikitext, SITE.hidden)
    bounds = [bound for span in spans if span[0] < span[1] for bound in span]
    assert bounds == sorted(bounds) and max([*bounds, lead_end]) <= len(text) <= len(wikitext)
    assert len(spans) == len(targets)
