# einloomd and einloom. From the top of the checkout: docker build -f deploy/Dockerfile -t einloom .

# The libraries are conda-forge's, as in the wheel, because Debian's gRPC and SQLite are old.
FROM debian:bookworm-slim AS toolchain
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
COPY --from=mambaorg/micromamba:2 /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY packages-*.txt /src/
COPY tools/packages.sh tools/unique_symbols.py /src/tools/
RUN bash -ec '. /src/tools/packages.sh && use_conda'

FROM toolchain AS build
COPY . /src
# To share ccache's entries with a checkout takes a build folder as deep, and the same LANG.
ARG CCACHE_DIR=/var/cache/ccache
ARG CMAKE_BUILD_PARALLEL_LEVEL
ARG LANG
RUN --mount=type=cache,target=/var/cache/ccache bash /src/deploy/stage.sh /stage

FROM debian:bookworm-slim
# A prefix of its own, so that the system's programs never load these libraries.
COPY --from=build /stage /usr/local/lib/einloom
RUN ln -s ../lib/einloom/bin/einloom ../lib/einloom/bin/einloomd /usr/local/bin/ \
 && groupadd --gid 10001 einloom \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/einloom --shell /usr/sbin/nologin einloom \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/einloom

# On this address the daemon refuses to start, and says why, until it is given TLS and a token, or
# EINLOOMD_INSECURE=true.
# The store lies a folder down, since it refuses a folder that anyone can write, as the top of a
# mounted volume often is.
ENV EINLOOMD_LISTEN=0.0.0.0:7461 \
    EINLOOMD_ADMIN_LISTEN=127.0.0.1:7463 \
    EINLOOMD_STORE=/var/lib/einloom/store/store.db
# In digits, so that Kubernetes can tell that it isn't root.
USER 10001:10001
VOLUME /var/lib/einloom
EXPOSE 7461
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["einloomd", "--check-health"]
ENTRYPOINT ["einloomd"]
