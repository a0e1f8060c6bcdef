"""One Apache Kafka node on loopback."""

import ctypes
import os
import socket
import subprocess

from confluent_kafka import Producer, cimpl
from confluent_kafka.admin import AdminClient, NewTopic


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


class Broker:
    def __init__(self, folder):
        self.address, controller, self.file = free_address(), free_address(), folder / "server.properties"
        self.client = {"bootstrap.servers": self.address, "enable.metrics.push": False, "log_level": 0}
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": folder / "data",
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        }
        self.file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        assert self.java("kafka.tools.StorageTool", "format", "-t", "bGFrZWJlZC10ZXN0cy0wMQ", "-c").wait() == 0
        self.start()

    def java(self, *arguments):
        options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{os.environ['KAFKA_JARS']}/*"]
        return subprocess.Popen(["java", *options, *arguments, str(self.file)], stdout=subprocess.DEVNULL)

    def start(self):
        self.process = self.java("kafka.Kafka")
        self.admin = AdminClient(self.client)
        self.admin.list_topics(timeout=120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def create(self, topic, partitions):
        self.admin.create_topics([NewTopic(topic, partitions)])[topic].result(120)

    def producer(self, **settings):
        named = {key.replace("_", "."): value for key, value in settings.items()}
        return Producer(self.client | {"enable.idempotence": True} | named)

    def send(self, topic, messages, **settings):
        """Sends pairs of a key and a value."""
        producer = self.producer(**settings)
        for key, value in messages:
            producer.produce(topic, value, key)
        assert producer.flush(120) == 0

    def send_with_header_key(self, topic, value, key):
        """Sends one message through librdkafka itself, because the Python client makes every header's key UTF-8."""
        library = ctypes.CDLL(cimpl.__file__)
        library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = ctypes.c_void_p
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        assert library.rd_kafka_conf_set(settings, b"bootstrap.servers", self.address.encode(), None, 0) == 0
        producer = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, 0))
        # These are the tags of `rd_kafka_vtype_t`.
        end_tag, topic_tag, value_tag, header_tag = 0, 1, 4, 9
        fields = [topic_tag, topic.encode(), value_tag, value, ctypes.c_size_t(len(value))]
        fields += [header_tag, key, b"x", ctypes.c_ssize_t(1), end_tag]
        assert library.rd_kafka_producev(producer, *fields) == 0
        assert library.rd_kafka_flush(producer, 60_000) == 0
        library.rd_kafka_destroy(producer)
