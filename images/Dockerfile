# `covey image build` supplies the context: this folder, the programs, and any packages fetched on the host.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
USER root

# The packages that BASE lacks. With none, or with all of them fetched, the last step needs no network.
ARG PACKAGES=""
# bin/ holds the programs, and covey-build/ this folder's script and the packages.
COPY local/ /usr/local/
RUN ["/bin/sh", "/usr/local/covey-build/prepare.sh"]
