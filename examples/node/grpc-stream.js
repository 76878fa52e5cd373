// Handles orders over gRPC in stream mode, answering each record as soon as it is done.
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { charge, forget, InvalidOrder, Unavailable } from "./ledger.js";

/** @import { HandlerServiceHandlers } from "./gen/pushka/v1/HandlerService.js" */
/** @import { HandleStreamResponse } from "./gen/pushka/v1/HandleStreamResponse.js" */
/** @import { Record__Output } from "./gen/pushka/v1/Record.js" */

// Without keepCase, delivery_id would be dropped in silence; without defaults, a 0 would be undefined.
const proto = loadSync(`${import.meta.dirname}/../../proto/pushka/v1/handler.proto`, {
  keepCase: true,
  defaults: true,
  oneofs: true,
  longs: String,
});

/**
 * @param {Record__Output} record
 * @returns {Promise<HandleStreamResponse>}
 */
async function handle({ delivery_id, key, value }) {
  try {
    // A tombstone has no value at all. An empty value is an empty Buffer.
    await (value ? charge(value) : forget(key?.toString() ?? ""));
    return { acked: [delivery_id] };
  } catch (error) {
    // A failure is retried, and in the end dead-lettered, unless it says otherwise.
    const failure = {
      delivery_id,
      reason: String(error),
      permanent: error instanceof InvalidOrder, // Reject: a dead letter now.
      retry_after: error instanceof Unavailable ? { seconds: 1 } : null, // Busy: counts no attempt.
    };
    return { failed: [failure] };
  }
}

/** @type {HandlerServiceHandlers["HandleStream"]} */
function HandleStream(stream) {
  // Pushka keeps each key in order and limits how many records are open, so all of them can run at once.
  const open = new Set();
  stream.on("data", ({ records }) => {
    for (const record of records) {
      const work = handle(record).then((answer) => {
        open.delete(work);
        stream.write(answer);
      });
      open.add(work);
    }
  });
  stream.on("end", () => Promise.all(open).then(() => stream.end()));
}

const server = new grpc.Server();
server.addService(/** @type {grpc.ServiceDefinition} */ (proto["pushka.v1.HandlerService"]), { HandleStream });
server.bindAsync(`127.0.0.1:${process.env.PORT ?? 50051}`, grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`listening on 127.0.0.1:${port}`);
});
process.once("SIGTERM", () => server.tryShutdown(() => {}));
