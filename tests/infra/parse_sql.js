// Passes SQL texts through the parser of @vercel/cosmosdb-server, which we did not write. See docs/internals/testing.md.
// Usage: NODE_PATH=FOLDER/node_modules node parse_sql.js FILE, where each line of FILE is a JSON string.
const { readFileSync } = require("node:fs");
const parse = require("@zeit/cosmosdb-query").default;

const lines = new Set(readFileSync(process.argv[2], "utf8").split("\n").filter(Boolean));
const sent = [...lines].map((line) => JSON.parse(line));
const texts = sent.filter((text) => !text.includes(" ORDER BY RANK ")); // the parser is older than hybrid search

let refused = 0;
for (const text of texts) {
  try {
    parse(text);
  } catch (error) {
    refused += 1;
    console.error(`${text}\n  ${error.message}`);
  }
}
console.log(`SQL texts: ${texts.length - refused} parsed, ${refused} refused, ${sent.length - texts.length} left out.`);
process.exitCode = refused || !texts.length ? 1 : 0;
