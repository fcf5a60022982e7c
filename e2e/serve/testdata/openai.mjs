// Prints what each call saw, under the names of the Record's fields.
import assert from "node:assert";
import OpenAI from "openai";

const connect = (apiKey) => new OpenAI({ baseURL: `${process.env.PROXY_URL}/v1`, apiKey, maxRetries: 0 });
const client = connect(process.env.PROXY_KEY);
const chat = { model: "tiny", messages: [{ role: "user", content: "the queue" }], max_tokens: 6 };
const calls = [];

assert.deepEqual((await client.models.list()).data.map((model) => model.id), ["tiny"]);

const whole = await client.chat.completions.create(chat);
calls.push({ id: whole._request_id, stream: false, input_tokens: whole.usage.prompt_tokens, output_tokens: 6 });

const streamed = await client.chat.completions.stream(chat).finalChatCompletion();
calls.push({ stream: true, output_tokens: streamed.choices[0].message.content.trim().split(" ").length });

let deltas = 0;
for await (const event of await client.responses.create({ model: "tiny", input: "the queue", max_output_tokens: 5, stream: true })) {
  if (event.type === "response.output_text.delta") deltas++;
}
calls.push({ path: "/v1/responses", stream: true, output_tokens: deltas });

const wrongKey = await connect("not-a-key").models.list().catch((error) => error.status);
console.log(JSON.stringify({ calls, wrongKey }));
