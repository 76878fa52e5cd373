package example;

import com.google.protobuf.Duration;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import pushka.v1.Handler;
import pushka.v1.Handler.Failure;
import pushka.v1.Handler.HandleRequest;
import pushka.v1.Handler.HandleResponse;
import pushka.v1.HandlerServiceGrpc;

/** Handles orders over gRPC in single mode. */
public final class OrderHandler extends HandlerServiceGrpc.HandlerServiceImplBase {
  private final Ledger ledger = new Ledger();

  @Override
  public void handle(HandleRequest request, StreamObserver<HandleResponse> response) {
    response.onNext(process(request.getRecord()));
    response.onCompleted();
  }

  private HandleResponse process(Handler.Record record) {
    try {
      // A tombstone reads as empty bytes, like an empty value. Only hasValue tells them apart.
      if (record.hasValue()) {
        ledger.charge(record.getValue().toStringUtf8());
      } else {
        ledger.forget(record.getKey().toStringUtf8());
      }
      return HandleResponse.newBuilder().setAck(true).build();
    } catch (Ledger.InvalidOrderException e) {
      // Reject: a dead letter now.
      return failed(e, Failure.newBuilder().setPermanent(true));
    } catch (Ledger.UnavailableException e) {
      // Busy: counts no attempt, so an outage makes no dead letters.
      return failed(e, Failure.newBuilder().setRetryAfter(Duration.newBuilder().setSeconds(1)));
    } catch (RuntimeException e) {
      // Retry, and after the last attempt a dead letter.
      return failed(e, Failure.newBuilder());
    }
  }

  private static HandleResponse failed(Exception cause, Failure.Builder failure) {
    return HandleResponse.newBuilder().setFailure(failure.setReason(cause.toString())).build();
  }

  static void main() throws IOException, InterruptedException {
    int port = Integer.parseInt(System.getenv().getOrDefault("PORT", "50051"));
    Server server =
        NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", port))
            // A virtual thread for each call, so that one which waits for a database costs little.
            .executor(Executors.newVirtualThreadPerTaskExecutor())
            .addService(new OrderHandler())
            .build()
            .start();
    IO.println("listening on 127.0.0.1:" + server.getPort());
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(server)));
    server.awaitTermination();
  }

  private static void stop(Server server) {
    try {
      server.shutdown().awaitTermination(10, TimeUnit.SECONDS);
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
    }
  }
}
