import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.strings import Strings, StringTable

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@seeded
@given(st.lists(st.text(max_size=3)))
def test_string_table_is_a_list_with_an_index(strings):
    table = StringTable.from_tensors(StringTable.from_strings(strings).tensors("t"), "t")
    assert list(table) == strings == [table[n] for n in range(len(table))]
    assert [table.find(string) for string in strings] == list(map(strings.index, strings))
    assert table.find("absent") == -1
    assert list(table.take(np.arange(len(strings))[::-2])) == strings[::-2]


def test_interner_numbers_by_first_appearance_as_it_grows():
    interner, expected = Interner(2), {}
    for seed in range(3):
        strings = list(map(str, np.random.default_rng(seed).integers(0, 30_000, 20_000)))
        numbers = interner.add(Strings.from_strings(strings))
        assert numbers.tolist() == [expected.setdefault(string, len(expected)) for string in strings]
    assert list(interner.table) == list(expected)


@seeded
@given(st.lists(st.text("aé", max_size=9), min_size=1), st.data())
def test_interner_takes_only_the_chosen(strings, data):
    chosen, expected = data.draw(st.lists(st.integers(0, len(strings) - 1))), {}
    interner = Interner(0)
    numbers = interner.add(Strings.from_strings(strings), np.array(chosen, np.int64))
    assert numbers.tolist() == [expected.setdefault(strings[at], len(expected)) for at in chosen]
    assert list(interner.table) == list(expected)
