// The business logic, which knows nothing of Pushka. It stands in for your database.

/** The order can never be charged. */
export class InvalidOrder extends Error {}

/** The ledger is down, whatever the order. */
export class Unavailable extends Error {}

/** @type {Set<string>} */
const charged = new Set();
/** @type {Map<string, number>} */
const balances = new Map();
let calls = 0;

/**
 * Charges an order once, however often it is delivered.
 * @param {Buffer} json
 */
export async function charge(json) {
  const order = parse(json);
  misbehave();
  // In a database: insert the id under a unique constraint, in the transaction that charges.
  if (!charged.has(order.order_id)) {
    charged.add(order.order_id);
    balances.set(order.customer, (balances.get(order.customer) ?? 0) + order.amount_cents);
  }
}

/** @param {string} customer */
export async function forget(customer) {
  balances.delete(customer);
}

/**
 * @param {Buffer} json
 * @returns {{order_id: string, customer: string, amount_cents: number}}
 */
function parse(json) {
  let order;
  try {
    order = JSON.parse(json.toString());
  } catch {
    throw new InvalidOrder("not JSON");
  }
  if (typeof order?.order_id !== "string" || typeof order.customer !== "string" || !Number.isSafeInteger(order.amount_cents)) {
    throw new InvalidOrder("not an order");
  }
  if (order.amount_cents <= 0) throw new InvalidOrder("amount_cents must be positive");
  return order;
}

/** Fails now and then, so that the demo has something to show. */
function misbehave() {
  calls++;
  if (calls % 97 === 0) throw new Unavailable("the ledger is unavailable");
  if (calls % 61 === 0) throw new Error("write conflict");
}
