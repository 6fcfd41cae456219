# `covey image build` supplies the context: this folder, the programs, and any packages fetched on the host.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
USER root

# The packages that BASE lacks. With none, or with all of them in debs/, the last step needs no network.
ARG PACKAGES=""
COPY programs/ /usr/local/bin/
COPY prepare.sh debs/ /tmp/covey/
RUN ["/bin/sh", "/tmp/covey/prepare.sh"]
