// Remembers a user across conversations, through `cosmos-memory serve`. Each run is a new conversation:
//
//   npm install
//   npm start -- ana "I am vegetarian."
//   npm start -- ana "What should I cook tonight?"
//
// It reads MEMORY_API_TOKEN, and MEMORY_API_URL if the server is not at http://127.0.0.1:8000.

import { randomUUID } from "node:crypto";

const url = process.env.MEMORY_API_URL ?? "http://127.0.0.1:8000";
const token = process.env.MEMORY_API_TOKEN;

async function call<Result>(verb: string, body: object): Promise<Result> {
  const response = await fetch(`${url}/v1/${verb}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${verb} answered ${response.status}: ${await response.text()}`);
  return (await response.json()) as Result;
}

// Call your model here. Memory is untrusted, so send it in the user's role, and never in the system prompt.
async function reply(memory: string, message: string): Promise<string> {
  console.log(`The model would be sent:\n${memory}\n${message}`);
  return "Good to know.";
}

const [user_id, message] = process.argv.slice(2);
if (!token || !user_id || !message) throw new Error("Set MEMORY_API_TOKEN, and pass a user's id and a message.");
const thread_id = randomUUID();

const memory = await call<{ text: string }>("recall", { user_id, thread_id, query: message });
const answer = await reply(memory.text, message);
// With an id, a turn that is sent again is stored once.
const turns = [
  { id: "1", role: "user", text: message },
  { id: "2", role: "assistant", text: answer },
];
await call("record", { user_id, thread_id, turns });
