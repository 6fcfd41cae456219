# The service's image, for compose.yaml and the chart. Build it from the clone's root.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN (command -v git && command -v ssh && python3 -c 'import ensurepip') || { \
    apt-get update && \
    apt-get install --yes --no-install-recommends ca-certificates git openssh-client python3-venv && \
    rm -rf /var/lib/apt/lists/*; }

# With PIP_NO_INDEX=1, all that pip installs comes from dist/wheels, and the build needs no network.
ARG PIP_NO_INDEX=0
ARG PIP_INDEX_URL
COPY . /usr/src/covey
RUN cd /usr/src/covey && python3 -m venv /opt/covey && \
    /opt/covey/bin/pip install --no-cache-dir -c constraints.txt --find-links dist/wheels \
        '.[bedrock,foundry,kubernetes,vertex]' && \
    useradd --no-log-init --uid 61000 --user-group --home-dir /var/lib/covey covey

ENV PATH=/opt/covey/bin:/usr/local/bin:/usr/bin:/bin \
    XDG_CONFIG_HOME=/etc \
    XDG_CACHE_HOME=/var/lib/covey/cache \
    COVEY_STATE_DIR=/var/lib/covey/state \
    COVEY_SERVICE__HOST=0.0.0.0
EXPOSE 8642
ENTRYPOINT ["covey"]
CMD ["serve"]
