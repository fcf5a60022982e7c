// Prints what each call saw, under the names of the Record's fields.
import assert from "node:assert";
import { Ollama } from "ollama";

const connect = (key, path = "") => new Ollama({ host: process.env.PROXY_URL + path, headers: { Authorization: `Bearer ${key}` } });
const client = connect(process.env.PROXY_KEY);
const options = { num_predict: 6 };
const calls = [];

assert.deepEqual((await client.list()).models.map((model) => model.name), ["tiny:latest"]);
assert.equal((await client.show({ model: "tiny" })).details.family, "llama");
assert.ok((await client.version()).version);

const whole = await client.generate({ model: "tiny", prompt: "the queue", options });
calls.push({ path: "/api/generate", stream: false, input_tokens: whole.prompt_eval_count, output_tokens: whole.eval_count });

let words = 0;
for await (const part of await client.chat({ model: "tiny", messages: [{ role: "user", content: "the queue" }], options, stream: true })) {
  if (part.message.content) words++;
}
calls.push({ path: "/api/chat", stream: true, output_tokens: words, queue_source: "derived", finish_reason: "length" });

const loaded = (await client.ps()).models;
assert.equal(loaded.length, 1);

// The client prints an error of any other shape as [object Object].
const chat = { model: "tiny", messages: [{ role: "user", content: "the queue" }] };
const stranger = connect("not-a-key");
await assert.rejects(stranger.chat(chat), { message: /key is wrong/ });
await assert.rejects(stranger.chat({ ...chat, stream: true }), { message: /key is wrong/ });
await assert.rejects(stranger.embed({ model: "tiny", input: "a" }), { message: /key is wrong/ });
await assert.rejects(stranger.ps(), { message: /key is wrong/ });
await assert.rejects(client.delete({ model: "tiny" }), { message: /^DELETE \/api\/delete needs an admin key/ });
await assert.rejects(connect(process.env.PROXY_KEY, "/v1").chat(chat), { message: /Take \/v1 off/ });

const wrongKey = await connect("not-a-key").list().catch((error) => error.status_code);
console.log(JSON.stringify({ calls, wrongKey }));
