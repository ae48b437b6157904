# From the repository's root:  docker build -f deploy/Dockerfile -t maprun .
# Set BASE to an image that has what your command needs, such as python:3.13-slim.
ARG GO=golang:1.26
ARG BASE=debian:bookworm-slim

FROM ${GO} AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /maprun ./cmd/maprun

FROM ${BASE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /maprun /usr/local/bin/
COPY deploy/job.sh /usr/local/bin/
USER 65532:65532
ENV HOME=/tmp
WORKDIR /tmp
ENTRYPOINT ["maprun"]
