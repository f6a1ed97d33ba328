// Sends a message, and shows the reply as it is written. The tab keeps a message until the server has it.

const KEPT = "Your message is back in the box.";
const NOTICES = {
  changed: "The saved copy leaves out a secret, or something that you deleted. Copy what you need before you leave.",
  empty: "The assistant gave an empty reply.",
  failed: `The assistant could not answer. ${KEPT}`,
  refused: `A content filter refused this message. ${KEPT}`,
  timeout: `The assistant took too long to answer. ${KEPT}`,
  deleted: "This conversation was deleted during the reply, and none of it is saved.",
  outage: `Your conversations are out of reach. ${KEPT}`,
  queued: "This exchange may not be saved yet, as storage is out of reach. The server keeps trying: do not send it again.",
  too_long: `That is too long to send. ${KEPT}`,
  signed_out: `You are signed out. ${KEPT} Reload the page to sign in.`,
  other_user: `Not sent: someone else has signed in since this page was opened. ${KEPT}`,
  interrupted: `The connection was lost before the reply was complete. ${KEPT} Sent again unchanged, it will not be doubled.`,
};
const REFUSALS = { 401: "signed_out", 403: "signed_out", 409: "other_user", 413: "too_long" };
const CUT_SHORT = { length: "Cut off at the length limit.", content_filter: "Stopped by a content filter." };

const log = document.querySelector("main");
const form = document.querySelector("form");
const box = form.querySelector("textarea");
const button = form.querySelector("button");
const notice = form.querySelector("[role=alert]");

// A private chat has no thread. It is kept in `earlier` and nowhere else, so it ends with the page.
const { thread, key, waitingId, waitingText } = form.dataset;
const earlier = [];

// `unconfirmed` is the last message sent, { id, text }, until it is known to be stored.
let { unconfirmed, draft = "", sending } = JSON.parse(sessionStorage.getItem(key)) ?? {};

function keep() {
  if (thread) sessionStorage.setItem(key, JSON.stringify({ unconfirmed, draft: box.value, sending }));
}

function scrollToEnd() {
  log.scrollTop = log.scrollHeight;
}

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Sets as code what stands between ``` lines, or else a user's whole message if a line of it is indented.
function setCode(bubble) {
  const parts = bubble.textContent.split(/^ *```[^`\n]*$\n?/m);
  if (parts.length === 1 && bubble.matches(".user") && /^(\t| {2})/m.test(parts[0])) parts.unshift("");
  bubble.replaceChildren();
  parts.forEach((part, at) => (at % 2 ? add(bubble, "pre", { dir: "ltr", textContent: part }) : bubble.append(part)));
}

// Under a reply, says whether it was cut short, and links to what memory gave the model for it.
function annotate(answer) {
  const { finishReason, why } = answer.dataset;
  const footer = document.createElement("footer");
  if (CUT_SHORT[finishReason]) add(footer, "strong", { textContent: CUT_SHORT[finishReason] });
  if (why && answer.textContent) add(footer, "a", { href: `/why?thread=${thread}&message=${why}`, textContent: "Why?" });
  if (footer.textContent) answer.after(footer);
  if (answer.textContent) setCode(answer);
  else answer.remove();
}

// Returns the outcome, which the server gives in its last line.
async function stream(message, answer) {
  const body = new URLSearchParams({ id: message.id, message: message.text });
  for (const text of earlier.slice(-40)) body.append("earlier", text);
  const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
  if (response.type === "opaqueredirect") return "signed_out";
  if (!response.ok) return REFUSALS[response.status] ?? "failed";
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const { text, finish_reason, outcome } of lines.map((line) => JSON.parse(line))) {
      if (outcome) return outcome;
      if (finish_reason) answer.dataset.finishReason = finish_reason;
      const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
      if (text) answer.append(text);
      if (following) scrollToEnd();
    }
  }
  return "interrupted";
}

// Returns whether the server is done with the message. If not, it goes back in the box, above anything typed since.
function finish(outcome) {
  const done = ["saved", "changed", "queued", "repeated", "private", "deleted"].includes(outcome);
  if (done) unconfirmed = undefined;
  else box.value = [unconfirmed.text, box.value].filter(Boolean).join("\n\n");
  notice.textContent = NOTICES[outcome] ?? "";
  sending = button.disabled = log.ariaBusy = false;
  keep();
  return done;
}

// Drops blank lines at either end, and keeps the first line's indent.
function trimmed(text) {
  return text.replace(/^\s*\n/, "").trimEnd();
}

// Returns false if the box no longer begins with the unconfirmed message, unchanged.
function takeFromBox() {
  if (!unconfirmed || !`${trimmed(box.value)}\n\n`.startsWith(`${unconfirmed.text}\n\n`)) return false;
  box.value = trimmed(trimmed(box.value).slice(unconfirmed.text.length));
  return true;
}

function send() {
  if (sending || !box.value.trim()) return;
  // A second try keeps its id, by which the server knows a message that it already has.
  if (!takeFromBox()) {
    unconfirmed = { id: crypto.getRandomValues(new Uint32Array(3)).join("-"), text: trimmed(box.value) };
    box.value = "";
  }
  follow(unconfirmed);
}

async function follow(message) {
  sending = button.disabled = log.ariaBusy = true;
  notice.textContent = "";
  keep();
  for (const stale of log.querySelectorAll(".unsaved, .unanswered")) stale.remove();
  const question = add(log, "div", { className: "user", dir: "auto", textContent: message.text });
  const answer = add(log, "div", { className: "assistant", dir: "auto" });
  setCode(question);
  scrollToEnd();

  const outcome = await stream(message, answer).catch(() => "interrupted");
  if (outcome === "repeated") location.reload();
  if (outcome === "deleted") log.replaceChildren();
  if (outcome === "private" && answer.textContent) earlier.push(message.text, answer.textContent);
  if (["saved", "changed"].includes(outcome)) answer.dataset.why = message.id;
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  if (!finish(outcome)) {
    question.remove();
    answer.classList.add("unsaved");
  } else if (["saved", "private"].includes(outcome) && !answer.textContent && !CUT_SHORT[answer.dataset.finishReason]) {
    notice.textContent = NOTICES.empty;
  }
  annotate(answer);
  if (following || notice.textContent) scrollToEnd();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  box.focus();
  send();
});
// Back must not bring back a private chat, or a conversation that has been deleted.
addEventListener("pageshow", (event) => event.persisted && location.reload());
box.addEventListener("input", keep);
box.addEventListener("keydown", (event) => {
  // Enter also confirms a word in Japanese input (code 229), and is a phone's only way to start a line.
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key === "Enter" && !event.shiftKey && !composing && !matchMedia("(pointer: coarse)").matches) {
    event.preventDefault();
    send();
  }
});

log.querySelectorAll(".user").forEach(setCode);
log.querySelectorAll(".assistant").forEach(annotate);

// Take up where the conversation was before a reload, or in another tab.
const isStored = (id) => log.querySelector(`[data-id="${id}"]`);
box.value ||= draft;
button.disabled = false;
if (waitingId && !isStored(waitingId)) {
  if (unconfirmed?.id === waitingId && !sending) takeFromBox();
  follow((unconfirmed = { id: waitingId, text: waitingText }));
} else if (unconfirmed && isStored(unconfirmed.id)) {
  if (!sending) takeFromBox();
  finish("saved");
} else if (sending) {
  finish(log.querySelector(".unanswered")?.dataset.failure ?? "interrupted");
}
scrollToEnd();
