# docker build --target serving -t nearkin:serving .     serves, backs up and restores
# docker build --target full -t nearkin:full .           also trains, on CPUs
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3 \
 && rm -r /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home --home-dir /data nearkin \
 && install --directory --owner nearkin /data
ENV PATH=/opt/nearkin/bin:$PATH HOME=/data
WORKDIR /data
EXPOSE 50051 8080
ENTRYPOINT ["nearkin"]
CMD ["serve", "--host", "0.0.0.0", "--http-port", "8080"]

FROM python AS serving-packages
ARG FOR_TRAINING="dgl duckdb matplotlib networkx onnxscript optuna python-calamine torch"
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt
WORKDIR /src
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip
COPY pyproject.toml constraints.txt ./
RUN python3 -m venv --without-pip /opt/nearkin \
 && python3 -c 'import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
      print(*p["dependencies"], *p["optional-dependencies"]["postgres"], \
            *p["optional-dependencies"]["text"], sep="\n")' \
  | grep -Ev "^($(echo $FOR_TRAINING | tr ' ' '|'))[<=>]" > requirements.txt \
 && pip --python /opt/nearkin install --requirement requirements.txt \
 && find /opt/nearkin -type d -name tests -prune -exec rm -r {} + \
 && rm -r /opt/nearkin/lib/python3*/site-packages/pyarrow/*flight*
COPY . .
RUN pip --python /opt/nearkin install --no-deps .

FROM serving-packages AS full-packages
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip --python /opt/nearkin install --no-deps --index-url "$TORCH_INDEX" torch \
 && pip --python /opt/nearkin install .

# The kernels are compiled now, for a CPU that is named: the image will run on other machines.
FROM python AS serving
ARG KERNEL_CPU=generic
ENV NUMBA_CPU_NAME=$KERNEL_CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/tmp/kernels
COPY --from=serving-packages /opt/nearkin /opt/nearkin
COPY image/start.sh /opt/nearkin/
RUN --mount=from=serving-packages,source=/src,target=/src \
    HOME=/tmp NUMBA_CACHE_DIR=/opt/nearkin/kernels \
    python /src/image/compile_kernels.py /src/tests/release/stores/*.zip
ENTRYPOINT ["sh", "/opt/nearkin/start.sh"]
CMD ["serve", "--host", "0.0.0.0", "--http-port", "8080"]
USER 10001
VOLUME /data

FROM python AS full
COPY --from=full-packages /opt/nearkin /opt/nearkin
USER 10001
VOLUME /data
