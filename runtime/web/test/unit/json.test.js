import assert from "node:assert/strict";
import { test } from "node:test";

import { deeperThan, field, parts } from "../../src/json.js";

test("a member's text is found whatever the strings around it hold", () => {
  const text = String.raw`{"headers":{"data":"},\""},"from":"\\", "data" : [12345678901234567890, {"data":"]"}] }`;
  assert.equal(field(text, "data"), '[12345678901234567890, {"data":"]"}]');
  assert.equal(field(text, "time"), "");
  assert.deepEqual(parts(field(text, "data")), ["12345678901234567890", '{"data":"]"}']);
});

test("depth counts nesting, and neither neighbours nor brackets in strings", () => {
  const texts = ["[[[1]]]", "[[[[1]]]]", "[[],[],[],[],[]]", '"[[[[[[[["', '{"a":[{"b":{}}]}'];
  assert.deepEqual(
    texts.map((text) => deeperThan(text, 3)),
    [false, true, false, false, true],
  );
});
