// Calls each API named in APIS with its official client, whole and streamed.
// Prints a line of JSON for each call: what the client saw, under the names of the Record's fields.
import Anthropic from "@anthropic-ai/sdk";
import { Ollama } from "ollama";
import OpenAI from "openai";

const { PROXY_URL: url, PROXY_KEY: apiKey } = process.env;
const tokens = Number(process.env.TOKENS);
const messages = [{ role: "user", content: "w20 w21" }];
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });

function saw(path, stream, pieces, fields) {
  const words = pieces.join("").match(/\S+/g) ?? [];
  console.log(JSON.stringify({ words: words.length, record: { path, stream, ...fields } }));
}

async function all(stream) {
  const events = [];
  for await (const event of await stream) events.push(event);
  return events;
}

const counts = (usage) => ({ input_tokens: usage.prompt_tokens, output_tokens: usage.completion_tokens });

const apis = {
  async chat() {
    const whole = await openai.chat.completions.create({ model: "tiny", messages, max_tokens: tokens });
    saw("/v1/chat/completions", false, [whole.choices[0].message.content], counts(whole.usage));
  },

  async chat_stream() {
    const path = "/v1/chat/completions";
    const request = { model: "tiny", messages, max_tokens: tokens };
    const chunks = await all(openai.chat.completions.create({ ...request, stream: true }));
    saw(path, true, chunks.map((chunk) => chunk.choices[0].delta.content));

    const stream = openai.chat.completions.stream({ ...request, stream_options: { include_usage: true } });
    const joined = await stream.finalChatCompletion();
    saw(path, true, [joined.choices[0].message.content], counts(joined.usage));
  },

  async completions() {
    const request = { model: "tiny", prompt: "w20 w21", max_tokens: tokens };
    const whole = await openai.completions.create(request);
    saw("/v1/completions", false, [whole.choices[0].text], counts(whole.usage));
    const chunks = await all(openai.completions.create({ ...request, stream: true }));
    saw("/v1/completions", true, chunks.map((chunk) => chunk.choices[0].text));
  },

  async responses() {
    const request = { model: "tiny", input: "w20 w21", max_output_tokens: tokens };
    const whole = await openai.responses.create(request);
    saw("/v1/responses", false, [whole.output_text], { output_tokens: whole.usage.output_tokens });
    const { response } = (await all(openai.responses.create({ ...request, stream: true }))).at(-1);
    saw("/v1/responses", true, [response.output[0].content[0].text], { output_tokens: response.usage.output_tokens });
  },

  async messages() {
    const client = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
    const request = { model: "tiny", messages, max_tokens: tokens };
    const whole = await client.messages.create(request);
    saw("/v1/messages", false, [whole.content[0].text], { output_tokens: whole.usage.output_tokens });
    const joined = await client.messages.stream(request).finalMessage();
    saw("/v1/messages", true, [joined.content[0].text], { output_tokens: joined.usage.output_tokens });
  },

  async ollama_chat() {
    const client = new Ollama({ host: url, headers: { Authorization: `Bearer ${apiKey}` } });
    const request = { model: "tiny", messages, options: { num_predict: tokens } };
    const whole = await client.chat(request);
    saw("/api/chat", false, [whole.message.content], { output_tokens: whole.eval_count });
    const parts = await all(client.chat({ ...request, stream: true }));
    saw("/api/chat", true, parts.map((part) => part.message.content));
  },
};

for (const name of process.env.APIS.split(" ")) await apis[name]();
