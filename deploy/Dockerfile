# From the repository's root: docker build -f deploy/Dockerfile -t legate .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
      go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/legate ./cmd/legate \
    && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/legate /usr/local/bin/legate
COPY --from=build --chown=65532:65532 /out/data /var/lib/legate
USER 65532:65532
ENV LEGATE_CONFIG=/etc/legate/legate.yaml LEGATE_DATA=/var/lib/legate LEGATE_LISTEN=0.0.0.0:8740
VOLUME /var/lib/legate
EXPOSE 8740
ENTRYPOINT ["/usr/local/bin/legate"]
CMD ["serve"]
