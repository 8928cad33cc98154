"""A small site of Markdown notes."""

from textent_dist import train

PAGES = {
    "planets/mars.md": "# Mars\n\nMars is the red planet.\n\n## Moons\n\nPhobos and Deimos orbit it. "
    "See [Saturn](saturn.md).",
    "planets/saturn.md": "# Saturn\n\nA planet with rings, and a red storm.\n\n## Titan's lakes\n\nThey hold methane.",
    "planets-old/pluto.md": "# Pluto\n\nOnce a planet, it is cold and far away.",
    "people/einstein.md": "# Albert Einstein\n\nHe explained the orbit of Mercury by relativity.",
    "people/ernst.md": "# Ernst\n\nA painter of forests.",
    "code/itertools.md": "# Iterators\n\nUse itertools.permutations on a memory-mapped file of Apollo 11.",
    "code/tea.md": "# Kettle\n\n" + "The kettle heats water for tea. " * 400 + "Vinegar removes the limescale.",
}


def write_site(folder, pages=PAGES):
    for name, text in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def quick_train(inputs, out, **options):
    return train(inputs, out, overrides=["model.dim=16", "train.max_steps=5"], **options)


def titles(model, query, **options):
    return [hit.title for hit in model.search(query, **options)]
