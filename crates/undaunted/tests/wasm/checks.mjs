// WASM_BINDINGS names the directory that `bind` wrote.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const { Caller } = createRequire(import.meta.url)(`${process.env.WASM_BINDINGS}/wasm_checks.js`);

const ok = async () => "ok";
const down = async () => { throw new Error("down"); };
const hang = () => new Promise(() => {});
const because = (reason) => (thrown) => thrown === reason;

// Answers with each of `script` in turn, then with its last, and notes the time between attempts.
function service(...script) {
  const sent = [];
  const answer = () => script[Math.min(sent.push(performance.now()), script.length) - 1]();
  const gaps = () => sent.slice(1).map((time, index) => time - sent[index]);
  return { answer, sent, gaps };
}

// Node's timers count whole milliseconds from the start of the tick, so one can look early.
function assertAtLeast(gaps, shortest) {
  assert.equal(gaps.length, shortest.length);
  gaps.forEach((gap, index) => assert.ok(gap >= shortest[index] * 0.8, `gaps of ${gaps} ms`));
}

test("failures are retried after growing waits", async () => {
  const flaky = service(down, down, ok);
  assert.equal(await Caller.guarded(100, 10_000).call(flaky.answer), "ok");
  assertAtLeast(flaky.gaps(), [50, 100]);
});

test("an attempt that hangs is timed out", async () => {
  const stuck = service(hang, ok);
  assert.equal(await Caller.guarded(0, 100).call(stuck.answer), "ok");
  assertAtLeast(stuck.gaps(), [100]);
});

test("the default breaker trips in an outage and closes after it", async () => {
  const caller = Caller.guarded(1, 10_000);
  while (caller.circuit() === "closed") {
    await assert.rejects(caller.call(down));
    await sleep(50);
  }
  assert.equal(await caller.call(ok), "ok");
  assert.equal(caller.circuit(), "closed");
});

test("a textbook breaker refuses calls until a probe succeeds", async () => {
  const [caller, broken] = [Caller.behind_breaker(3, 1000), service(down)];
  for (const reason of ["exhausted", "exhausted", "exhausted", "circuit_open"]) {
    await assert.rejects(caller.call(broken.answer), because(reason));
  }
  assert.deepEqual([broken.sent.length, caller.circuit()], [3, "open"]);
  await sleep(1050);
  assert.equal(caller.circuit(), "half-open");
  assert.equal(await caller.call(ok), "ok");
  assert.equal(caller.circuit(), "closed");
});

test("calls wait in line for the pacer", async () => {
  const [caller, steady] = [Caller.paced(50), service(ok)];
  await Promise.all([1, 2, 3, 4].map(() => caller.call(steady.answer)));
  assertAtLeast([steady.sent[3] - steady.sent[0]], [150]);
});
