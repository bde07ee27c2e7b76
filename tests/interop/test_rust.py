"""The Rust tests that real Kafka must pass too, and the comparison of its replies with lake's."""

import os
import re
import subprocess

import pytest

from services.lake import REPOSITORY

# With LAKE set, these tests may have to be compiled first.
pytestmark = pytest.mark.timeout(1800)


def assert_passes(*arguments, **env):
    command = ["cargo", "test", "--workspace", "--test=e2e", "--", "--test-threads=4", *arguments]
    done = subprocess.run(
        command,
        cwd=REPOSITORY,
        env={**os.environ, **env},
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stderr, done.stdout)
    assert done.returncode == 0
    assert re.search(r"test result: ok\. [1-9]", done.stdout), "no test ran"


def test_kafka_passes_the_tests_that_lake_passes(kafka):
    assert_passes("kafka::", LAKE_TEST_BOOTSTRAP=kafka.bootstrap)


def test_lake_replies_as_kafka_does(kafka):
    assert_passes("differential::", "--ignored", LAKE_TEST_KAFKA=kafka.bootstrap)


def test_our_client_and_commands_work_with_kafka(kafka):
    without_kafka = ["--skip=on_lake::", "--skip=offline::"]
    assert_passes("client::", "cli::", *without_kafka, LAKE_TEST_BOOTSTRAP=kafka.bootstrap)
