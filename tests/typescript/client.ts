// Uses the memory calls through a client that is generated from the proxy's OpenAPI description.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./refold.js";

const [baseUrl, annsToken, bobsToken] = process.argv.slice(2);
const clientWith = (token: string) => createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
const [ann, bob] = [clientWith(annsToken), clientWith(bobsToken)];

await ann.POST("/refold/v1/remember", { body: { text: "Ships to 12 Elm Street.", key: "address" } });
const { data: record } = await ann.POST("/refold/v1/remember", {
  body: { text: "Ships to 9 Oak Road.", key: "address", kind: "fact", tags: { crm: "4411" } },
});
assert.equal(record?.version, 2);

const found = async () => (await ann.POST("/refold/v1/recall", { body: { query: "address" } })).data?.map((hit) => hit.text);
assert.deepEqual(await found(), ["Ships to 9 Oak Road."]);

const annsScope = { query: { scope: "acme/ann" } };
for (const refused of [
  await bob.POST("/refold/v1/recall", { params: annsScope, body: { query: "address" } }),
  await bob.POST("/refold/v1/forget", { params: annsScope, body: { ref: record.id } }),
]) {
  assert.deepEqual([refused.response.status, refused.error?.error], [403, "this token may not use that scope"]);
}
assert.equal((await bob.POST("/refold/v1/read", { body: { ref: record.id } })).response.status, 404);

// @ts-expect-error: the description gives the kinds
assert.equal((await ann.POST("/refold/v1/remember", { body: { text: "A.", kind: "rumour" } })).response.status, 400);

assert.equal((await ann.POST("/refold/v1/forget", { body: { ref: record.id } })).data?.records, 2);
assert.deepEqual(await found(), []);
console.log("Remembered, recalled and erased, and another tenant was refused.");
