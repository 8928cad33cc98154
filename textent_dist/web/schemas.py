"""The requests and answers of the JSON API, with their limits. The OpenAPI page is made from these."""

from typing import Annotated

from pydantic import BaseModel, Field

MAX_BODY_BYTES = 16 << 20
MAX_K, MAX_OFFSET = 1000, 10_000
MAX_TEXTS = 10_000
MAX_NAMES, MAX_NAMES_A_TEXT = 1_000_000, 10_000
# In characters.
MAX_QUERY, MAX_LINKED_TEXT, MAX_ENCODED_TEXT, MAX_NAME = 10_000, 100_000, 1_000_000, 1000

EncodedText = Annotated[str, Field(max_length=MAX_ENCODED_TEXT)]
Name = Annotated[str, Field(max_length=MAX_NAME)]
Names = Annotated[list[Name], Field(max_length=MAX_NAMES_A_TEXT)]


class Entity(BaseModel):
    title: str
    id: str | None
    url: str | None
    aliases: list[str]


class Hit(Entity):
    score: float = Field(description="From 0 to 1, or the cosine where vectors alone rank. It is 1 if `named`.")
    named: bool = Field(description="The query is this entity's name, or nearly so.")
    words: list[tuple[str, float]] = Field([], description="With `explain`: the query words' shares of the cosine.")


class Search(BaseModel):
    q: str = Field(max_length=MAX_QUERY, description="A description or a name. Words in double quotes are a phrase.")
    k: int = Field(default=10, ge=1, le=MAX_K, description="How many entities.")
    names: bool = Field(default=True, description="Put an entity that the query names first.")
    explain: bool = False
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="How many results to skip, for a later page.")
    folder: str = Field(default="", max_length=MAX_NAME, description="Only pages whose path or URL lies in it.")
    vectors_only: bool = Field(default=False, description="Rank by cosine, as a model without a text index does.")
    excerpt_length: int | None = Field(default=None, ge=100, description="Cut excerpts to about so many characters.")


class Passage(BaseModel):
    text: str
    number: int = Field(description="Among its page's passages, from 0.")
    section: str | None
    anchor: str | None = Field(description="What follows # in a link to the section.")


class Excerpt(Passage):
    matches: list[tuple[int, int]] = Field(description="The start and end in `text` of each match, in code points.")


class Match(Hit):
    location: str | None = Field(None, description="With an excerpt: the URL or path, and the anchor. It is unchecked.")
    excerpt: Excerpt | None = Field(None, description="The page's best passage. Absent where vectors alone rank.")


class Passages(BaseModel):
    entity: Entity
    passages: list[Passage] = Field(description="Blank ones are left out.")
    total: int = Field(description="The page's passages have the numbers below this.")


class Found(BaseModel):
    results: list[Match]
    total: int | None = Field(None, description="How many pages match. Absent where vectors alone rank.")
    corrections: dict[str, str] = Field({}, description="What each misspelt or unfinished word was taken for.")
    unknown_words: list[str]
    completions: list[str] = Field(description="Titles with a name that begins as the query does.")
    note: str | None = Field(description="Why nothing is ranked.")


class Neighbours(BaseModel):
    entity: Entity
    results: list[Hit]
    words: list[tuple[str, float]] = Field(description="With `explain`: the words nearest to the entity.")


class Texts(BaseModel, extra="forbid"):
    texts: list[EncodedText] = Field(max_length=MAX_TEXTS, examples=[["ringed gas giant planet"]])
    entities: list[Names] | None = Field(None, description="Each text's, in place of the linker's.", examples=[None])


class Vectors(BaseModel):
    vectors: list[list[float]]
    fingerprint: str = Field(description="Vectors are comparable for as long as this stays the same.")


class Text(BaseModel, extra="forbid"):
    text: str = Field(max_length=MAX_LINKED_TEXT)
    min_rho: float | None = Field(None, ge=0, le=1, examples=[None])


class Link(Entity):
    start: int = Field(description="In code points.")
    end: int
    rho: float
