"""The requests and answers of the JSON API, with their limits. The OpenAPI page is made from these."""

from typing import Annotated

from pydantic import BaseModel, Field

MAX_BODY_BYTES = 16 << 20
MAX_K = 1000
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
    score: float = Field(description="The cosine, or 1 if `named`.")
    named: bool = Field(description="The query is this entity's name, or nearly so.")
    words: list[tuple[str, float]] = Field([], description="With `explain`: the query words' shares of the cosine.")


class Found(BaseModel):
    results: list[Hit]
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
