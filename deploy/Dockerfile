# From the repository's root: docker build --file deploy/Dockerfile --tag clickloop:0.2.0 .
FROM python:3.11.17-slim-bookworm AS base
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base
# First, or the wheel would bring PyPI's CUDA build. Its dependencies come with the wheel's, from
# PyPI: this image's pip rejects some of them in torch's index. The C++ headers are never read.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps --index-url "$TORCH_INDEX" torch \
    && rm -rf /usr/local/lib/python3.*/site-packages/torch/include \
              /usr/local/lib/python3.*/site-packages/torch/test
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install /wheel/*.whl

# /data is for the embedded mode. On Kafka and Redis, nothing is written outside /tmp.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp clickloop \
    && install --directory --owner clickloop --group clickloop /data
USER 10001:10001
WORKDIR /data
ENV HOME=/tmp PYTHONUNBUFFERED=1 CLICKLOOP_HOST=0.0.0.0 CLICKLOOP_PORT=8080
# Numerical libraries would start a thread for each core of the host, whatever the container's share.
ENV OMP_NUM_THREADS=1
EXPOSE 8080
ENTRYPOINT ["clickloop"]
CMD ["up"]
