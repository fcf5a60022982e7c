FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X waitscope/internal/app/version.release=$VERSION" -o /image/usr/bin/waitscope ./cmd/waitscope
RUN install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt
RUN install -d -m 1777 /image/tmp
RUN install -d -o 65532 -g 65532 -m 0750 /image/var/lib/waitscope

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
# Both addresses are open to the container's network, so the admin address asks for a key too.
ENV WAITSCOPE_LISTEN=0.0.0.0:8090
ENV WAITSCOPE_ADMIN_LISTEN=0.0.0.0:8091
ENV WAITSCOPE_DATA_DIR=/var/lib/waitscope
VOLUME /var/lib/waitscope
EXPOSE 8090 8091
HEALTHCHECK --interval=10s --timeout=6s --start-period=10s CMD ["/usr/bin/waitscope", "healthcheck"]
ENTRYPOINT ["/usr/bin/waitscope"]
CMD ["serve"]
