# From the repository's root: docker build -f deploy/Dockerfile -t diskmoor:0.1.1 .
# The build needs about 9 GB of memory, most of it for the AWS SDK.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p diskmoor-cli

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/diskmoor /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["diskmoor"]
