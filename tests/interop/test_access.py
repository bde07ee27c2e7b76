"""TLS, SASL, users and ACLs, with the Java client, librdkafka and others."""

import re
import sys
from contextlib import closing
from functools import partial

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from services.lake import REPOSITORY, run_lake
from services.process import HOST
from support import PATIENCE_SECONDS, wait_until
from support.keys import make_keys
from support.programs import CACHE, background, run

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return make_keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def new_secured(new_lake, keys):
    def start(**settings):
        tls = {"TLS_CERT": "broker.crt", "TLS_KEY": "broker.key", "TLS_CLIENT_CA": "ca.crt"}
        files = {name: str(keys / file) for name, file in tls.items()}
        return new_lake(ADMIN_PASSWORD=PASSWORD, **files, **settings).start()

    return start


def login(user="admin"):
    return ["--sasl-user", user, "--sasl-password", PASSWORD]


def librdkafka(lake, keys, user="admin", mechanism="SCRAM-SHA-256", password=PASSWORD):
    return {
        "bootstrap.servers": lake.bootstrap,
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(keys / "ca.crt"),
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": password,
        "log_level": 0,
    }


def java(lake, keys, user=None, mechanism="SCRAM-SHA-512"):
    """The arguments of a Java tool that logs in as `user`, or else with the certificate."""
    module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
    identity = (
        f"security.protocol=SASL_SSL\nsasl.mechanism={mechanism}\n"
        f"sasl.jaas.config=org.apache.kafka.common.security.{module}LoginModule required"
        f' username="{user}" password="{PASSWORD}";\n'
        if user
        else f"security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location={keys}/app.pem\n"
    )
    file = lake.folder / f"{user}-{mechanism}.properties"
    file.write_text(f"{identity}ssl.truststore.type=PEM\nssl.truststore.location={keys}/ca.crt\n")
    return ["--bootstrap-server", lake.bootstrap, "--command-config", file]


def send(producer, topic):
    errors = []
    producer.produce(topic, "hello", on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(PATIENCE_SECONDS) == 0
    return errors[0] and errors[0].code()


def test_java_tools_make_a_user_and_its_acls_and_then_use_them(new_secured, keys):
    lake = new_secured(SUPER_USERS="User:CN=app,O=Shop")
    user = f"--alter --entity-type users --entity-name ana --add-config SCRAM-SHA-512=[password={PASSWORD}]"
    run("kafka-configs.sh", *java(lake, keys, "admin", "SCRAM-SHA-256"), *user.split())
    grant = "--add --allow-principal User:ana --producer --consumer --topic shop. --group shop."
    run("kafka-acls.sh", *java(lake, keys), *grant.split(), "--resource-pattern-type", "prefixed")
    admin = AdminClient(librdkafka(lake, keys))
    match, operation, permission = (
        ResourcePatternType.MATCH,
        AclOperation.ANY,
        AclPermissionType.ANY,
    )
    wanted = AclBindingFilter(
        ResourceType.TOPIC, "shop.notes", match, None, None, operation, permission
    )
    listed = {acl.operation.name for acl in admin.describe_acls(wanted).result()}
    assert listed == {"READ", "WRITE", "CREATE", "DESCRIBE"}

    ana = java(lake, keys, "ana")
    run("kafka-console-producer.sh", *ana, "--topic", "shop.notes", stdin="hello\n")
    reading = "--topic shop.notes --group shop.readers --from-beginning --max-messages 1"
    read = run("kafka-console-consumer.sh", *java(lake, keys, "ana", "PLAIN"), *reading.split())
    assert read.splitlines()[-1] == "hello"

    removal = "--remove --force --topic shop. --resource-pattern-type prefixed"
    run("kafka-acls.sh", *java(lake, keys), *removal.split())
    denied = Producer(librdkafka(lake, keys, "ana", "SCRAM-SHA-512"))
    assert send(denied, "shop.notes") == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_java_and_librdkafka_log_in_again_on_the_same_connection(new_secured, keys):
    lake = new_secured(SESSION_LIFETIME="2s", LOG_LEVEL="debug")
    errors = []
    producer = Producer({**librdkafka(lake, keys), "error_cb": errors.append})
    load = [*java(lake, keys, "admin"), "--topic", "beats", "--throughput", "10"]
    with background(["kafka-verifiable-producer.sh", *load], lake.folder) as tool:

        def has_logged_in_again(client):
            assert send(producer, "beats") is None
            return re.search(f'"{client}" at .* logged in again', lake.log())

        for client in ("producer-1", "rdkafka"):
            wait_until(client, partial(has_logged_in_again, client))
        sent = len(tool.lines())
        wait_until("more records", lambda: len(tool.lines()) > sent + 2)
        assert not any("producer_send_error" in line for line in tool.lines())
    assert errors == []
    assert "closing the connection" not in lake.log()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_librdkafka_transacts_and_consumes_within_its_acls(new_secured, keys, mechanism):
    lake = new_secured()
    trust = ["--tls-ca", keys / "ca.crt"]
    password = lake.run("user", "set", "ana", *trust, *login()).strip()
    lake.run("topic", "create", "notes", *trust, *login())
    admin = AdminClient(librdkafka(lake, keys))
    literal, allow = ResourcePatternType.LITERAL, AclPermissionType.ALLOW
    acls = [
        AclBinding(kind, "notes", literal, "User:ana", HOST, operation, allow)
        for kind, operation in [
            (ResourceType.TOPIC, AclOperation.WRITE),
            (ResourceType.TOPIC, AclOperation.READ),
            (ResourceType.GROUP, AclOperation.READ),
            (ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE),
        ]
    ]
    for created in admin.create_acls(acls).values():
        created.result()

    ana = librdkafka(lake, keys, "ana", mechanism, password)
    producer = Producer({**ana, "transactional.id": "notes"})
    producer.init_transactions(PATIENCE_SECONDS)
    producer.begin_transaction()
    assert send(producer, "notes") is None
    producer.commit_transaction(PATIENCE_SECONDS)
    with closing(Consumer({**ana, "group.id": "notes", "auto.offset.reset": "earliest"})) as reader:
        reader.subscribe(["notes"])
        assert reader.poll(PATIENCE_SECONDS).value() == b"hello"
    assert send(Producer(ana), "orders") == KafkaError.TOPIC_AUTHORIZATION_FAILED
    with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        Producer({**ana, "transactional.id": "other"}).init_transactions(PATIENCE_SECONDS)

    errors = []
    guesser = Producer({**ana, "sasl.password": "wrong", "error_cb": errors.append})
    wait_until("the refusal", lambda: guesser.poll(0.1) and errors)
    assert "wrong password" in errors[0].str()


def test_old_clients_log_in_with_bare_messages_and_a_doubled_nonce(new_lake):
    lake = new_lake(ADMIN_PASSWORD=PASSWORD).start()
    script = f"""
import sys; sys.path.insert(0, {str(CACHE / "python/old")!r})
from kafka import KafkaProducer
for mechanism in ("PLAIN", "SCRAM-SHA-256"):
    KafkaProducer(bootstrap_servers={lake.bootstrap!r}, security_protocol="SASL_PLAINTEXT",
        sasl_mechanism=mechanism, sasl_plain_username="admin", sasl_plain_password={PASSWORD!r},
        api_version=(2, 5, 0)).send("notes", mechanism.encode()).get(30)
"""
    run(sys.executable, "-c", script)
    settings = (
        "-Xsecurity.protocol=SASL_PLAINTEXT -Xsasl.mechanism=SCRAM-SHA-512"
        f" -Xsasl.username=admin -Xsasl.password={PASSWORD}"
    )
    read = run("kcat", "-b", lake.bootstrap, *settings.split(), "-Cet", "notes")
    assert read.split() == ["PLAIN", "SCRAM-SHA-256"]


def test_commands_check_the_broker_and_prove_their_certificate(new_secured, keys):
    lake = new_secured(SUPER_USERS="CN=app,O=Shop", TLS_REQUIRE_CLIENT_CERT="true")
    trust = ["--tls-ca", keys / "ca.crt"]
    app = [*trust, "--tls-client-cert", keys / "app.pem"]
    orders = REPOSITORY / "etc/data/orders.jsonl"
    lake.run("cat", "produce", "orders", orders, "--key-field", "customer_id", *app)
    assert lake.run("cat", "consume", "orders", *app).count('"order_id"') == 100
    assert list(lake.table("orders").glob("*/*.parquet"))

    def refusal(*arguments, broker=lake.bootstrap):
        done = run_lake("topic", "list", *arguments, broker=broker)
        assert done.returncode == 1
        return done.stderr.decode()

    assert "expects TLS" in refusal()
    assert "invalid peer certificate" in refusal("--tls-ca", keys / "forged.crt")
    assert "not valid for name" in refusal(*app, broker=lake.bootstrap.replace(HOST, "localhost"))
    refusal(*trust, *login())
    refusal(*trust, "--tls-client-cert", keys / "forged.pem")
    wait_until("the log lines", lambda: "sent no certificates" in lake.log())
    wait_until("the log lines", lambda: "UnknownIssuer" in lake.log())


def test_registry_takes_the_same_tls_and_users(new_secured, keys):
    lake = new_secured()
    trust = {"url": f"https://{lake.http}", "ssl.ca.location": str(keys / "ca.crt")}
    admin = SchemaRegistryClient({**trust, "basic.auth.user.info": f"admin:{PASSWORD}"})
    assert "orders-value" in admin.get_subjects()
    app = SchemaRegistryClient({**trust, "ssl.certificate.location": str(keys / "app.pem")})
    assert app.get_subjects() == []
    with pytest.raises(SchemaRegistryError, match="User:CN=app,O=Shop lacks"):
        app.get_latest_version("orders-value")
    with pytest.raises(SchemaRegistryError, match="401"):
        SchemaRegistryClient(trust).get_subjects()


def test_second_broker_knows_a_new_user_at_once(new_lake, postgres, tmp_path):
    postgres.create_schemas("users")
    shared = {"STORAGE_ENGINE": postgres.url("users"), "DATA_LAKE": str(tmp_path / "lake")}
    first, second = (new_lake(ADMIN_PASSWORD=PASSWORD, **shared).start() for _ in range(2))
    first.run("user", "set", "ana", "--password-stdin", *login(), stdin=PASSWORD.encode())
    second.run("topic", "list", *login("ana"))
    second.run("user", "delete", "ana", *login())
    assert run_lake("topic", "list", *login("ana"), broker=first.bootstrap).returncode == 1
