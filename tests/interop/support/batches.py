"""Looks at record batches as the broker serves them, which clients hide."""

import socket
import struct

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def served_codecs(bootstrap: str, topic: str) -> set[str]:
    """The codecs of the batches in partition 0, from one Fetch v10: the first that serves zstd."""
    name, limit = topic.encode(), 1 << 24
    request = (
        struct.pack(">hhih", 1, 10, 0, -1)  # The header, with no client id.
        + struct.pack(">iiiibii", -1, 0, 0, limit, 0, 0, -1)  # No wait and no session.
        + struct.pack(f">ih{len(name)}s", 1, len(name), name)
        + struct.pack(">iiiqqi", 1, 0, -1, 0, -1, limit)  # Partition 0, from offset 0.
        + struct.pack(">i", 0)  # No forgotten topics.
    )
    host, port = bootstrap.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as stream, stream.makefile("rb") as replies:
        stream.sendall(struct.pack(">i", len(request)) + request)
        reply = replies.read(int.from_bytes(replies.read(4)))

    # The fields up to the end of the topic's name, then those of the one partition.
    batches = reply[20 + len(name) + 42 :]
    codecs = set()
    while batches:
        _, length, _, _, _, attributes = struct.unpack_from(">qiibIh", batches)
        codecs.add(CODECS[attributes & 7])
        batches = batches[12 + length :]
    return codecs
