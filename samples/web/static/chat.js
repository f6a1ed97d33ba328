// Sends a message, and shows the reply as it is written. The tab keeps a message until the server has it.

const KEPT = "Your message is back in the box.";
const NOTICES = {
  masked: "Part of this exchange, such as a password, is masked in the saved copy. Copy what you need before you leave.",
  empty: "The assistant gave an empty reply. Your message was saved.",
  failed: `The assistant could not answer. ${KEPT}`,
  timeout: `The assistant took too long to answer. ${KEPT}`,
  dropped: `Something was deleted from your memory during this reply, so the exchange was not saved. ${KEPT}`,
  outage: `Your conversations are out of reach. ${KEPT}`,
  queued: "This exchange may not be saved yet, as storage is out of reach. The server keeps trying: do not send it again.",
  too_long: `That is too long to send. ${KEPT}`,
  signed_out: `You are signed out. ${KEPT} Reload the page to sign in.`,
  interrupted: `The connection was lost before the reply was complete. ${KEPT} Sent again unchanged, it will not be doubled.`,
};

const log = document.querySelector("main");
const form = document.querySelector("form");
const box = form.querySelector("textarea");
const button = form.querySelector("button");
const notice = form.querySelector("[role=alert]");

// `unconfirmed` is the last message sent, { id, text }, until it is known to be stored.
let { unconfirmed, draft = "", sending } = JSON.parse(sessionStorage.getItem(form.dataset.key)) ?? {};

function keep() {
  sessionStorage.setItem(form.dataset.key, JSON.stringify({ unconfirmed, draft: box.value, sending }));
}

function scrollToEnd() {
  log.scrollTop = log.scrollHeight;
}

function bubble(role, text) {
  return log.appendChild(Object.assign(document.createElement("p"), { className: role, dir: "auto", textContent: text }));
}

// Returns the outcome, which the server gives in its last line.
async function stream(message, answer) {
  const body = new URLSearchParams({ id: message.id, message: message.text });
  const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
  if (response.type === "opaqueredirect" || [401, 403].includes(response.status)) return "signed_out";
  if (!response.ok) return response.status === 413 ? "too_long" : "failed";
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const { text, outcome } of lines.map((line) => JSON.parse(line))) {
      if (outcome) return outcome === "saved" && !answer.textContent ? "empty" : outcome;
      const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      if (text) answer.append(text);
      if (following) scrollToEnd();
    }
  }
  return "interrupted";
}

// Returns whether the server has the message. If not, it goes back in the box, above anything typed since.
function finish(outcome) {
  const stored = ["saved", "masked", "empty", "queued", "repeated"].includes(outcome);
  if (stored) unconfirmed = undefined;
  else box.value = [unconfirmed.text, box.value].filter(Boolean).join("\n\n");
  notice.textContent = NOTICES[outcome] ?? "";
  sending = button.disabled = log.ariaBusy = false;
  keep();
  return stored;
}

// Undoes that. Returns false if the box no longer begins with the message, unchanged.
function takeFromBox() {
  if (!unconfirmed || !`${box.value.trim()}\n\n`.startsWith(`${unconfirmed.text}\n\n`)) return false;
  box.value = box.value.trim().slice(unconfirmed.text.length).trim();
  return true;
}

async function send() {
  if (sending || !box.value.trim()) return;
  // A second try keeps its id, by which the server knows a message that it already has.
  if (!takeFromBox()) {
    unconfirmed = { id: crypto.getRandomValues(new Uint32Array(3)).join("-"), text: box.value.trim() };
    box.value = "";
  }
  sending = button.disabled = log.ariaBusy = true;
  notice.textContent = "";
  keep();
  log.querySelector(".unsaved")?.remove();
  const question = bubble("user", unconfirmed.text);
  const answer = bubble("assistant", "");
  scrollToEnd();

  const outcome = await stream(unconfirmed, answer).catch(() => "interrupted");
  if (!finish(outcome)) {
    question.remove();
    answer.classList.add("unsaved");
  }
  if (!answer.textContent) answer.remove();
  if (notice.textContent) scrollToEnd();
  if (outcome === "repeated") location.reload();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  box.focus();
  send();
});
box.addEventListener("input", keep);
box.addEventListener("keydown", (event) => {
  // Enter also confirms a word in Japanese input (code 229), and is a phone's only way to start a line.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key === "Enter" && !event.shiftKey && !composing && !matchMedia("(pointer: coarse)").matches) {
    event.preventDefault();
    send();
  }
});

// Take up where the tab was before a reload.
box.value ||= draft;
if (unconfirmed && log.querySelector(`[data-id="${unconfirmed.id}"]`)) {
  if (!sending) takeFromBox();
  finish("saved");
} else if (sending) {
  finish("interrupted");
}
button.disabled = false;
scrollToEnd();
