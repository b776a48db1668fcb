FROM python:3.14-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_CONSTRAINT=/src/constraints.txt
WORKDIR /src
RUN python -m venv --without-pip /opt/starcast
COPY pyproject.toml constraints.txt README.md ./
COPY src/starcast/__init__.py src/starcast/py.typed src/starcast/
COPY model model
COPY app app
RUN pip --python /opt/starcast/bin/python install ".[traces]"

FROM build AS build-gpu
RUN pip --python /opt/starcast/bin/python install ".[gpu]"

FROM python:3.14-slim AS runtime
RUN useradd --uid 10001 --no-create-home starcast \
    && install -d -o starcast /var/cache/starcast /srv/checkpoints
# The kernel is compiled for the host's CPU at the first start, and kept in NUMBA_CACHE_DIR.
ENV PATH=/opt/starcast/bin:$PATH STARCAST_HOST=0.0.0.0 NUMBA_CACHE_DIR=/var/cache/starcast
WORKDIR /srv
USER 10001
EXPOSE 8000
# The check bypasses any HTTP proxy that Docker gives the container.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:%s/health/ready' % (os.getenv('STARCAST_PORT') or 8000))"]
ENTRYPOINT ["starcast"]
CMD ["serve"]

FROM runtime AS gpu
COPY --from=build-gpu /opt/starcast /opt/starcast

FROM runtime AS cpu
COPY --from=build /opt/starcast /opt/starcast
