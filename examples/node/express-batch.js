// Handles orders over HTTP in batch mode.
import express from "express";
import { charge, forget, InvalidOrder, Unavailable } from "./ledger.js";

/** @typedef {{delivery_id: number, key: string | null, value: string | null}} KafkaRecord Bytes are in base64. */
/** @typedef {{delivery_id: number, reason: string, permanent: boolean, retry_after_ms?: number}} Failure */

/** @param {KafkaRecord} record */
function handle({ key, value }) {
  // A tombstone is null. An empty value is "".
  if (value === null) return forget(Buffer.from(key ?? "", "base64").toString());
  return charge(Buffer.from(value, "base64"));
}

const app = express();

// Express refuses bodies over 100 kB, and Pushka shrinks its batches to fit. If one record can be larger
// than that, raise the limit: express.json({ limit: "4mb" }).
app.post("/orders", express.json(), async (request, response) => {
  /** @type {KafkaRecord[]} */
  const records = request.body.records;
  /** @type {{acked: number[], failed: Failure[]}} */
  const answer = { acked: [], failed: [] };
  // A batch holds one record of a key, unless batch.key_runs is on, so they can all run at once.
  await Promise.all(
    records.map(async (record) => {
      try {
        await handle(record);
        answer.acked.push(record.delivery_id);
      } catch (error) {
        // A failure is retried, and in the end dead-lettered, unless it says otherwise.
        answer.failed.push({
          delivery_id: record.delivery_id,
          reason: String(error),
          permanent: error instanceof InvalidOrder, // Reject: a dead letter now.
          retry_after_ms: error instanceof Unavailable ? 1000 : undefined, // Busy: counts no attempt.
        });
      }
    }),
  );
  response.json(answer);
});

const port = Number(process.env.PORT ?? 8080);
const server = app.listen(port, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`listening on 127.0.0.1:${port}`);
});
process.once("SIGTERM", () => server.close());
