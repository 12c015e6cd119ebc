# einloomd and einloom. From the top of the checkout: docker build -f deploy/Dockerfile -t einloom .

FROM debian:bookworm-slim AS toolchain
COPY packages-build.txt /tmp/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive \
    xargs -a /tmp/packages-build.txt apt-get install -y --no-install-recommends \
 && rm -rf /var/lib/apt/lists/*

FROM toolchain AS build
COPY . /src
# To share ccache's entries with a checkout takes the same build folder and the same LANG.
ARG CCACHE_DIR=/var/cache/ccache
ARG CMAKE_BUILD_PARALLEL_LEVEL
ARG LANG
RUN --mount=type=cache,target=/var/cache/ccache \
    cmake -S /src -B /src/build -G Ninja -DEINLOOM_BUILD_TESTS=OFF \
 && cmake --build /src/build --target einloomd bin/einloom \
 && bash /src/deploy/stage.sh /src /stage \
 && rm -rf /src/build

FROM debian:bookworm-slim
COPY --from=build /stage/packages.txt /usr/local/share/einloom/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive \
    xargs -a /usr/local/share/einloom/packages.txt apt-get install -y --no-install-recommends \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 einloom \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/einloom --shell /usr/sbin/nologin einloom \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/einloom
COPY --from=build /stage/prefix /usr/local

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
