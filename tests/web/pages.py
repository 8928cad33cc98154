"""Pages with sections, folders, markup, and characters that take two units of UTF-16."""

MARKUP = "🪐🪐 <img src=x onerror=alert(1)> 𝒜 <b>methane</b> fills the lakes."
COMETS = 30
PAGES = [
    {
        "title": "Saturn",
        "url": "https://example.org/planets/saturn",
        "text": f"A planet with rings and a red storm. {MARKUP}",
        "sections": [{"start": 37, "heading": "<i>Titan</i>", "anchor": "titan"}],
    },
    {"title": "Mars", "id": "planets/mars.md", "text": "Mars is the red planet. Phobos orbits it."},
    {"title": "Trap", "url": "javascript:alert(1)//https://example.org", "text": "A bookmarklet."},
    {"title": "Kettle", "text": "The kettle heats water for tea. " * 400 + "🫖 Vinegar removes the limescale."},
    *(
        {"title": f"Visitor {number}", "id": f"sky/{number}.md", "text": "A comet of ice. " + "It is red. " * number}
        for number in range(COMETS)
    ),
]
