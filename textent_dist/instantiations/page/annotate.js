const NEEDS_CONFIRMATION = 428;
const $ = (id) => document.getElementById(id);
const buttons = [...document.querySelectorAll("nav button")];

// The id of the state on screen. Every answer carries it, and the server refuses one that is out of date.
let view = null;
// While an answer is on its way, the pair that a further key would answer is not on screen yet.
let sending = false;

function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function show(state) {
  const { pair, done, total, last } = state;
  view = state.id;
  $("title").textContent = pair ? pair.title : "Finished";
  $("count").textContent = `${done} of ${total} pairs`;
  Object.assign($("progress"), { max: total, value: done });
  $("passage").replaceChildren(...(pair?.pieces ?? []).map(([text, role]) => element("span", text, role)));
  const question = pair
    ? ["Is ", element("span", pair.item, "item"), ` a ${pair.kind} of `, element("span", pair.set, "set"), "?"]
    : ["Every pair is judged and saved. Stop the command with Ctrl-C."];
  $("question").replaceChildren(...question);
  $("outcome").textContent = state.outcome ? `${state.outcome}.` : "";
  $("last").textContent = last ? `U would undo: ${last}.` : "These texts have no answer to undo.";
  for (const button of buttons) button.disabled = button.dataset.answer === "undo" ? !last : !pair;
}

function complain(reason) {
  $("problem").textContent = `Not saved: ${reason}.`;
}

async function request(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => {
    throw new Error("the command is not running; start it again, and carry on here");
  });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status, detail: content.detail });
  show(content);
}

function askBeforeReversing(pairs, body) {
  $("reversed").replaceChildren(...pairs.map((pair) => element("li", pair)));
  $("outcome").textContent = "Nothing saved.";
  $("keep").onclick = () => $("confirm").close();
  $("reverse").onclick = (event) => {
    if (event?.detail > 1) return; // the rest of the double click that opened this dialog
    $("confirm").close();
    send({ ...body, confirmed: true });
  };
  $("confirm").showModal();
}

async function send(body) {
  sending = true;
  $("problem").textContent = "";
  try {
    await request("answer", body);
  } catch (error) {
    if (error.status === NEEDS_CONFIRMATION) return askBeforeReversing(error.detail, body);
    $("outcome").textContent = "";
    await request("state").catch(() => {});
    complain(error.message);
  } finally {
    sending = false;
  }
}

function press(button) {
  if (button.disabled) return;
  if (sending || view === null) return complain("a key came before its pair was on screen");
  send({ answer: button.dataset.answer, view });
}

for (const button of buttons) {
  button.onclick = (event) => {
    button.blur(); // or a held Enter would click it again and again
    if (event.detail > 1) return complain("the second click of a double click");
    press(button);
  };
}

document.onkeydown = (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if ($("confirm").open) {
    if (key === "c") $("reverse").onclick();
    return;
  }
  const button = buttons.find((each) => each.dataset.key === key);
  if (button) press(button);
};

request("state").catch((error) => ($("problem").textContent = `Not loaded: ${error.message}.`));
