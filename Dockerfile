FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out && mkdir /out/state

# The C library and the certificate authorities, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/lake /usr/local/bin/lake
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /out/state /var/lib/lake
USER 65532:65532
WORKDIR /var/lib/lake
VOLUME /var/lib/lake

# These reach beyond loopback, so the broker starts only with AUTHENTICATE or ALLOW_ANONYMOUS.
ENV LISTENER_URL=tcp://0.0.0.0:9092
ENV HTTP_LISTENER_URL=tcp://0.0.0.0:8081
EXPOSE 9092 8081
ENTRYPOINT ["lake"]
CMD ["broker"]
