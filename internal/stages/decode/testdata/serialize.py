"""Serializes records with Confluent's own serializers, for TestConfluentSerializers.

Usage: serialize.py REGISTRY_URL DESCRIPTOR_SET. Prints a JSON object of case names and records, in base64.
"""

import base64
import json
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Cases = Iterator[tuple[str, Callable[[Any, SerializationContext], bytes | None], Any]]

BIG = 2**53 + 1
PLACED = datetime(2026, 3, 4, 5, 6, 7, 89000, tzinfo=UTC)
CONF: dict[str, Any] = {"subject.name.strategy.type": "TOPIC"}
IN_HEADER = CONF | {"schema.id.serializer": header_schema_id_serializer}


def avro_record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}


def avro_cases(client: SchemaRegistryClient) -> Cases:
    customer = avro_record("Customer", {"name": "string", "tags": {"type": "array", "items": "string"}})
    client.register_schema("customer", Schema(json.dumps(customer), "AVRO"))
    references = [SchemaReference("shop.Customer", "customer", 1)]
    fields: dict[str, Any] = {
        "id": "long",
        "total": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 4},
        "placed_at": {"type": "long", "logicalType": "timestamp-millis"},
        "due": {"type": "int", "logicalType": "date"},
        "cutoff": {"type": "long", "logicalType": "time-micros"},
        "token": {"type": "string", "logicalType": "uuid"},
        "note": ["null", "string"],
        "payment": ["null", "long", avro_record("Card", {"last4": "string"})],
        "customer": "shop.Customer",
        "counts": {"type": "map", "values": "double"},
        "state": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    }
    order = {
        "id": BIG,
        "total": Decimal("-12345678901234567890.0500"),
        "placed_at": PLACED,
        "due": date(1969, 12, 31),
        "cutoff": time(17, 30, 0, 250),
        "token": UUID(int=1),
        "note": None,
        "payment": {"last4": "4242"},
        "customer": {"name": 'Zoë "Z"', "tags": ["a", "b"]},
        "counts": {"x": 1.5},
        "state": "PAID",
    }

    def serializer(of: dict[str, Any]) -> Any:
        schema = Schema(json.dumps(avro_record("Order", of)), "AVRO", references)
        return AvroSerializer(client, schema, conf=CONF)

    yield "avro v1", serializer(fields), order
    changed = {"id": "long", "customer": "shop.Customer", "note": ["null", "string"], "gift": "boolean"}
    yield "avro v2", serializer(changed), order | {"id": -(2**63), "note": "ring", "gift": True}
    yield "avro string", AvroSerializer(client, '"string"', conf=CONF), "key-1"
    yield "avro bytes", AvroSerializer(client, '"bytes"', conf=CONF), b"\x00\xff"
    events = json.dumps([avro_record("Opened", {"id": "int"}), avro_record("Closed", {"id": "int"})])
    yield "avro union", AvroSerializer(client, events, conf=CONF), ("shop.Closed", {"id": 1})
    yield "avro header", AvroSerializer(client, events, conf=IN_HEADER), ("shop.Opened", {"id": 0})


def message_class(files: descriptor_pb2.FileDescriptorSet, name: str) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in files.file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def protobuf_cases(client: SchemaRegistryClient, files: descriptor_pb2.FileDescriptorSet) -> Cases:
    order_class = message_class(files, "shop.Order")
    order = order_class(
        order_id=-BIG,
        sequence=2**64 - 1,
        total={"value": (-1205).to_bytes(2, signed=True), "precision": 4, "scale": 2},
        placed_at=PLACED,
        customer={"name": "Zoë", "tags": ["a"]},
        lines=[{"sku": "s", "change": -2}, {}],
        counts={"x": BIG},
        cash={"currency_code": "EUR", "units": 5},
        state="PAID",
    )
    yield "protobuf v1", ProtobufSerializer(order_class, client, CONF), order

    line_class = message_class(files, "shop.Order.Line")
    yield "protobuf nested", ProtobufSerializer(line_class, client, CONF), line_class(sku="s")
    yield "protobuf header", ProtobufSerializer(line_class, client, IN_HEADER), line_class(sku="s")

    field = descriptor_pb2.FieldDescriptorProto
    files.file[-1].message_type[0].field.add(name="gift", number=11, type=field.TYPE_BOOL, label=field.LABEL_OPTIONAL)
    order_class = message_class(files, "shop.Order")
    yield "protobuf v2", ProtobufSerializer(order_class, client, CONF), order_class(card="4242", gift=True)


def json_cases(client: SchemaRegistryClient) -> Cases:
    def serializer(properties: dict[str, Any], conf: dict[str, Any] = CONF) -> Any:
        schema = {"title": "Order", "type": "object", "properties": properties}
        return JSONSerializer(json.dumps(schema), client, conf=conf)

    first = {"id": {"type": "integer"}}
    yield "json v1", serializer(first), {"id": BIG}
    yield "json header", serializer(first, IN_HEADER), {"id": 2}
    yield "json nan", serializer({"ratio": {"type": "number"}}), {"ratio": float("nan")}
    yield "json v2", serializer(first | {"customer": {"type": "object"}}), {"id": 1, "customer": {"name": "Zoë"}}


def main() -> None:
    client = SchemaRegistryClient({"url": sys.argv[1]})
    files = descriptor_pb2.FileDescriptorSet.FromString(Path(sys.argv[2]).read_bytes())
    records = {}
    for name, serialize, value in (*avro_cases(client), *protobuf_cases(client, files), *json_cases(client)):
        topic = name.split()[0]
        headers: list[tuple[str, Any]] = []
        data = serialize(value, SerializationContext(topic, MessageField.VALUE, headers))
        listed = [{"Key": key, "Value": base64.b64encode(text).decode()} for key, text in headers]
        records[name] = {"Value": base64.b64encode(data or b"").decode(), "Headers": listed}
    json.dump(records, sys.stdout)


if __name__ == "__main__":
    main()
