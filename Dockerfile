# docker build -t moorline .
# docker run -p 7400:7400 -p 127.0.0.1:7401:7401 -v moorline:/var/lib/moorline --stop-timeout 30 moorline

FROM rust:1-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package moorline && mkdir /empty

# It has glibc, and the root certificates that https webhooks and issuers need.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/moorline /usr/local/bin/moorline
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /empty /var/lib/moorline
ENV MOORLINE_LISTEN=0.0.0.0:7400 \
    MOORLINE_API_LISTEN=0.0.0.0:7401 \
    MOORLINE_DATA_DIR=/var/lib/moorline/data
USER 65532:65532
VOLUME /var/lib/moorline
EXPOSE 7400 7401
ENTRYPOINT ["moorline"]
CMD ["serve"]
