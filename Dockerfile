# BUILDER is any image with Go 1.26 and a CA bundle at the usual Debian path.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -tags disable_grpc_modules -ldflags="-s -w -X main.version=${VERSION}" \
    -o /out/registry-gate ./cmd/registry-gate
# As root the gate then has the registry's HOME, where the cloud SDKs look for credentials.
RUN echo 'root:x:0:0::/root:/sbin/nologin' >/out/passwd

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/passwd /etc/
COPY --from=build /out/registry-gate /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 5002
ENTRYPOINT ["/usr/local/bin/registry-gate"]
CMD ["serve"]
