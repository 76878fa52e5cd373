# The binary links glibc, so the two images must be of the same Debian release.
ARG BUILD_IMAGE=docker.io/library/golang:1.27-trixie
# glibc and CA certificates; no shell.
ARG RUNTIME_IMAGE=gcr.io/distroless/base-nossl-debian13:nonroot

# The compiler runs natively and builds for the target, amd64 or arm64, so nothing is emulated.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
ARG TARGETARCH
RUN if [ "$TARGETARCH" = "$(go env GOHOSTARCH)" ]; then compiler=gcc; else \
      apt-get update && apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH" && \
      compiler="$(dpkg-architecture -a"$TARGETARCH" -qDEB_HOST_GNU_TYPE)-gcc"; \
    fi && go env -w CC="$compiler"
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN GOARCH="$TARGETARCH" make build VERSION="$VERSION"

FROM $RUNTIME_IMAGE
COPY --from=build /src/bin/pushka /usr/local/bin/pushka
COPY LICENSE /usr/share/doc/pushka/LICENSE
# By number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/pushka"]
CMD ["run"]
