"""The Rust tests that real Kafka must pass too, and the comparison of its replies with lake's."""

import pytest

from support.rust import assert_passes

# With LAKE set, these tests may have to be compiled first.
pytestmark = pytest.mark.timeout(1800)


def test_kafka_passes_the_tests_that_lake_passes(kafka):
    assert_passes("kafka::", LAKE_TEST_BOOTSTRAP=kafka.bootstrap)


def test_lake_replies_as_kafka_does(kafka):
    assert_passes("differential::", "--ignored", LAKE_TEST_KAFKA=kafka.bootstrap)


def test_our_client_and_commands_work_with_kafka(kafka):
    without_kafka = ["--skip=demo::", "--skip=on_lake::", "--skip=offline::"]
    assert_passes("client::", "cli::", *without_kafka, LAKE_TEST_BOOTSTRAP=kafka.bootstrap)
