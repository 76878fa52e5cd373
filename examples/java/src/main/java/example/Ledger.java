package example;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonParseException;
import java.util.ConcurrentModificationException;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** The business logic, which knows nothing of Pushka. It stands in for your database. */
final class Ledger {
  /** The order can never be charged. */
  static final class InvalidOrderException extends Exception {
    InvalidOrderException(String message) {
      super(message);
    }
  }

  /** The ledger is down, whatever the order. */
  static final class UnavailableException extends Exception {
    UnavailableException() {
      super("the ledger is unavailable");
    }
  }

  private record Order(String orderId, String customer, long amountCents) {}

  private static final Gson GSON =
      new GsonBuilder().setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES).create();

  private final Set<String> charged = new HashSet<>();
  private final Map<String, Long> balances = new HashMap<>();
  private long calls;

  /** Charges an order once, however often it is delivered. */
  synchronized void charge(String json) throws InvalidOrderException, UnavailableException {
    Order order = parse(json);
    misbehave();
    // In a database: insert the id under a unique constraint, in the transaction that charges.
    if (charged.add(order.orderId())) {
      balances.merge(order.customer(), order.amountCents(), Long::sum);
    }
  }

  synchronized void forget(String customer) {
    balances.remove(customer);
  }

  private static Order parse(String json) throws InvalidOrderException {
    Order order;
    try {
      order = GSON.fromJson(json, Order.class);
    } catch (JsonParseException e) {
      throw new InvalidOrderException("not an order: " + e.getMessage());
    }
    if (order == null || order.orderId() == null || order.customer() == null) {
      throw new InvalidOrderException("not an order");
    }
    if (order.amountCents() <= 0) {
      throw new InvalidOrderException("amount_cents must be positive");
    }
    return order;
  }

  /** Fails now and then, so that the demo has something to show. */
  private void misbehave() throws UnavailableException {
    calls++;
    if (calls % 97 == 0) {
      throw new UnavailableException();
    }
    if (calls % 61 == 0) {
      throw new ConcurrentModificationException("write conflict");
    }
  }
}
