"""Handles orders over gRPC in batch mode, the fastest way to feed Python."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
from pushka.v1 import handler_pb2 as pb
from pushka.v1 import handler_pb2_grpc as pb_grpc

from ledger import InvalidOrderError, Ledger, UnavailableError

ledger = Ledger()


def process(record: pb.Record) -> None:
    # A tombstone reads as b"", like an empty value. Only HasField tells them apart.
    if not record.HasField("value"):
        ledger.forget(record.key.decode(errors="replace"))
        return
    try:
        order = json.loads(record.value)
    except ValueError as error:
        raise InvalidOrderError("not JSON") from error
    ledger.charge(order)


class Orders(pb_grpc.HandlerServiceServicer):
    def HandleBatch(
        self, request: pb.HandleBatchRequest, context: grpc.ServicerContext
    ) -> pb.HandleBatchResponse:
        answer = pb.HandleBatchResponse()
        for record in request.records:
            try:
                process(record)
            except Exception as error:
                # A failure is retried, and in the end dead-lettered, unless it says otherwise.
                failure = answer.failed.add(delivery_id=record.delivery_id, reason=str(error))
                if isinstance(error, InvalidOrderError):
                    failure.permanent = True  # Reject: a dead letter now.
                elif isinstance(error, UnavailableError):
                    failure.retry_after.FromTimedelta(timedelta(seconds=1))  # Busy: counts no attempt.
            else:
                answer.acked.append(record.delivery_id)
        return answer


def main() -> None:
    # Without so_reuseport=0, a second copy would share the port in silence.
    server = grpc.server(ThreadPoolExecutor(max_workers=4), options=[("grpc.so_reuseport", 0)])
    pb_grpc.add_HandlerServiceServicer_to_server(Orders(), server)
    port = server.add_insecure_port(f"127.0.0.1:{os.environ.get('PORT', '50051')}")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: server.stop(grace=10))
    server.wait_for_termination()


if __name__ == "__main__":
    main()
