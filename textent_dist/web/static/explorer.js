// Titles and texts come from users' corpora: they enter the page only as text nodes.
import { EntityMap } from "./map.js";

const PAGE = 12, MAX_OFFSET = 10_000, EXCERPT_LENGTH = 180;
const count = (number) => number.toLocaleString("en");
const $ = (id) => document.getElementById(id);
const map = new EntityMap($("map"), (title) => (location.hash = hashOf(title)));
const pending = new Map();
let info;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Only the newest request of each kind is answered: an older one is aborted, and gives undefined. A failure gives null.
async function ask(kind, query = {}, body) {
  pending.get(kind)?.abort();
  const { signal } = pending.set(kind, new AbortController()).get(kind);
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    const response = await fetch(`api/${kind}?${new URLSearchParams(query)}`, { signal, ...post });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.detail[0].msg ?? answer.detail);
    $("error").textContent = "";
    return answer;
  } catch (error) {
    if (signal.aborted) return undefined;
    $("error").textContent = `${kind}: ${error.message}`;
    return null;
  }
}

const hashOf = (entity) => `#${new URLSearchParams({ entity })}`;
const entityLink = (title) => element("a", { href: hashOf(title), dir: "auto" }, title);

// An address is the corpus's data too, and may be a script.
const isWebPage = (address) => /^https?:\/\//i.test(address ?? "");
const webLink = (href, text) => element("a", { href, rel: "noreferrer" }, text);

// The text, with `mark(piece, ...rest)` in place of each [start, end, ...rest]. The API counts code points, not UTF-16.
function marked(text, spans, mark) {
  const characters = Array.from(text);
  const parts = document.createDocumentFragment();
  let done = 0;
  for (const [start, end, ...rest] of spans) {
    if (start < done) continue;
    parts.append(characters.slice(done, start).join(""), mark(characters.slice(start, end).join(""), ...rest));
    done = end;
  }
  parts.append(characters.slice(done).join(""));
  return parts;
}

function excerptLines({ location: address, excerpt }) {
  if (!excerpt) return [];
  const place = element("p", { className: "place quiet" });
  if (address) place.append(isWebPage(address) ? webLink(address, address) : address, " ");
  if (excerpt.section) place.append("§ ", element("bdi", {}, excerpt.section));
  const text = marked(excerpt.text, excerpt.matches, (match) => element("mark", {}, match));
  return [place, element("p", { className: "excerpt", dir: "auto" }, text)];
}

function hitItem(hit) {
  const shares = hit.words.filter(([, share]) => share >= 0.005).slice(0, 5);
  const chips = shares.map(([word, share]) => {
    const chip = element("span", { className: "share", title: "This word's share of the score" });
    chip.style.setProperty("--share", `${(100 * share) / shares[0][1]}%`);
    chip.textContent = `${word} ${share.toFixed(2)}`;
    return chip;
  });
  const score = element("span", { className: "score" }, hit.named ? "name" : hit.score.toFixed(2));
  const details = [...excerptLines(hit), element("div", { className: "chips" }, ...chips)];
  return element("li", {}, entityLink(hit.title), score, ...details);
}

function remarks({ note, corrections = {}, unknown_words }) {
  const read = Object.entries(corrections).map(([typed, meant]) => `${typed} as ${meant}`);
  const unknown = unknown_words.filter((word) => !Object.hasOwn(corrections, word));
  const parts = [read.length && `Read ${read.join(", ")}`, unknown.length && `Unknown words: ${unknown.join(", ")}`];
  return note ?? parts.filter(Boolean).join(". ");
}

// Vectors alone give no total, so a full page is taken to have another after it.
function showPages(offset, length, total) {
  const end = offset + length;
  const isLast = end > MAX_OFFSET || (total === undefined ? length < PAGE : end >= total);
  const outOf = total === undefined ? "" : ` of ${count(total)}`;
  $("pages").hidden = !offset && isLast;
  $("shown").textContent = length ? `${offset + 1} to ${end}${outOf}` : "No more results";
  Object.assign($("previous"), { disabled: !offset, onclick: () => search(offset - PAGE) });
  Object.assign($("next"), { disabled: isLast, onclick: () => search(end) });
}

function showResults(found, offset) {
  const titles = found.results.map((hit) => hit.title);
  $("note").textContent = $("query").value.trim() ? remarks(found) : "";
  $("completions").replaceChildren(...found.completions.filter((title) => title !== titles[0]).map(entityLink));
  $("results").replaceChildren(...found.results.map(hitItem));
  $("search").scrollTop = 0;
  showPages(offset, titles.length, found.total);
  map.mark(titles);
}

async function search(offset = 0) {
  // The words' shares add up to the cosine, so they explain only a ranking by vectors.
  const byVectors = !info.model.has_text || $("vectors-only").checked;
  const ranking = byVectors ? { vectors_only: true, explain: true } : { excerpt_length: EXCERPT_LENGTH };
  const query = { q: $("query").value.trim(), folder: $("folder").value.trim(), k: PAGE, offset, ...ranking };
  const found = await ask("search", query);
  if (found) showResults(found, offset);
  else if (found === null) showResults({ results: [], completions: [], unknown_words: [] }, 0);
}

async function showEntity() {
  const name = new URLSearchParams(location.hash.slice(1)).get("entity");
  const found = name && (await ask("neighbours", { entity: name, k: 12, explain: true }));
  if (!found) return;
  const { title, id, url, aliases } = found.entity;
  $("title").replaceChildren(isWebPage(url) ? webLink(url, title) : title);
  const others = aliases.length ? `also ${aliases.slice(0, 6).join(", ")}` : "";
  $("facts").textContent = [id && `id ${id}`, !isWebPage(url) && url, others].filter(Boolean).join(" · ");
  $("words").replaceChildren(...found.words.map(([word]) => element("span", {}, word)));
  $("neighbours").replaceChildren(...found.results.map(hitItem));
  map.mark(found.results.map((hit) => hit.title), title);
}

async function link() {
  const text = $("text").value;
  const links = await ask("link", {}, { text });
  if (!links) return;
  const spans = links.map(({ start, end, title, rho }) => [start, end, title, rho]);
  const parts = marked(text, spans, (mention, title, rho) => {
    const mark = element("mark", { title: `${title} (rho ${rho.toFixed(2)})` }, mention);
    return info.model ? element("a", { href: hashOf(title) }, mark) : mark;
  });
  $("marked").replaceChildren(parts);
}

async function exploreModel({ variant, entities, words, dim, has_text, has_folders }) {
  $("about").textContent = `${count(entities)} entities · ${count(words)} words · ${dim} dimensions · ${variant}`;
  $("vectors-option").hidden = !has_text;
  $("folder").hidden = !has_folders;
  $("query").oninput = $("vectors-only").onchange = $("folder").onchange = () => search();
  // Half of a folder's name is no folder, so typing one waits for Enter. Clearing it does not.
  $("folder").oninput = () => $("folder").value || search();
  $("query").addEventListener("keydown", (event) => {
    if (event.key === "Enter") ($("results").querySelector("a") ?? $("completions").querySelector("a"))?.click();
  });
  addEventListener("hashchange", showEntity);
  $("zoom-in").onclick = () => map.zoom(1.6);
  $("zoom-out").onclick = () => map.zoom(1 / 1.6);
  $("zoom-all").onclick = () => map.showAll();
  if ($("query").value) search();
  showEntity();
  const points = await ask("map");
  if (!points) return;
  map.setPoints(points);
  const shown = points.length < entities ? `The ${count(points.length)} most linked entities. ` : "";
  $("map-note").textContent = `${shown}Scroll to zoom, drag to move, click to choose.`;
}

info = await ask("info");
if (info.linker) {
  $("text").addEventListener("input", link);
  if ($("text").value) link();
} else {
  Object.assign($("text"), { disabled: true, placeholder: "To mark the entities in a text, serve with --linker LINKER" });
}
if (info.model) exploreModel(info.model);
else document.querySelector("main").classList.add("linker-only");
