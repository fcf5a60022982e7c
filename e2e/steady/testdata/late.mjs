// Streams with each official client at once, and prints what came of it, a JSON line each.
// Usage: node - KIND URL KEY PROMPT MODEL < late.mjs, where KIND is llamacpp or ollama.
import Anthropic from "@anthropic-ai/sdk";
import { Ollama } from "ollama";
import OpenAI from "openai";

const [kind, url, apiKey, prompt, model] = process.argv.slice(-5);
const request = { model, messages: [{ role: "user", content: prompt }], max_tokens: 8, stream: true };

async function all(stream) {
  const parts = [];
  for await (const part of await stream) parts.push(part);
  return parts;
}

async function openaiChat() {
  const chunks = await all(new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 }).chat.completions.create(request));
  return chunks.at(-1).choices[0].finish_reason !== null;
}

async function anthropicMessages() {
  const events = await all(new Anthropic({ baseURL: url, apiKey, maxRetries: 0 }).messages.create(request));
  return events[0].type === "message_start" && events.at(-1).type === "message_stop";
}

async function ollamaGenerate() {
  const client = new Ollama({ host: url, headers: { Authorization: `Bearer ${apiKey}` } });
  return (await all(client.generate({ model, prompt, options: { num_predict: 8 }, stream: true }))).at(-1).done;
}

await Promise.all((kind === "ollama" ? [ollamaGenerate] : [openaiChat, anthropicMessages]).map(async (call) => {
  const result = await call().then((whole) => ({ whole }), (error) => ({ raised: error.message }));
  console.log(JSON.stringify({ call: call.name, ...result }));
}));
